/* The few CUDA values and layouts that cutrace reads. A test holds them against cuda.h. */
#pragma once

#include <stdint.h>

enum {
    CUDA_OK = 0,
    CUDA_OUT_OF_MEMORY = 2, /* in the driver and the runtime alike */
    CUDA_NOT_INITIALIZED = 3,
    CUDA_LOCATION_DEVICE = 1,
    CUDA_ALLOCATION_MANAGED = 2,
    CUDA_DEVICE_INTEGRATED = 18,
    CUDA_DEVICE_USES_HOST_PAGES = 100,
    CUDA_DEVICE_MPS = 133,
    CUDA_POINTER_DEVICE = 9,
    CUDA_POINTER_POOL = 17,
    CUDA_POOL_RESERVED = 5,
    CUDA_GRAPH_RESERVED = 2,
    CUDA_CAPTURE_RELAXED = 2,
    CUDA_STREAM_PER_THREAD = 2,
    CUDA_ARRAY_LAYERED = 0x01, /* these four in the driver and the runtime alike */
    CUDA_ARRAY_CUBEMAP = 0x04,
    CUDA_ARRAY_SPARSE = 0x40,
    CUDA_ARRAY_DEFERRED = 0x80,
    CUDA_NEWEST_KNOWN = 13000, /* the headers that the table of hooks was checked against */
};

/* How CUmemAllocationProp, CUmemPoolProps and cudaMemPoolProps all begin. */
struct cuda_memory_properties {
    int32_t allocation_type, handle_types;
    int32_t location_type, location_id;
};

/* CUDA_ARRAY_DESCRIPTOR */
struct cuda_array {
    uint64_t width, height;
    uint32_t format, channels;
};

/* CUDA_ARRAY3D_DESCRIPTOR */
struct cuda_array_3d {
    uint64_t width, height, depth;
    uint32_t format, channels, flags;
};

/* cudaChannelFormatDesc */
struct cuda_channels {
    int32_t bits[4];
    int32_t kind;
};

/* How cudaPitchedPtr begins. */
struct cuda_pitched {
    uint64_t address, pitch;
};
