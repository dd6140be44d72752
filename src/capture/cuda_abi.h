/* The few CUDA values and layouts that cutrace reads. A test holds them against cuda.h. */
#pragma once

#include <stdint.h>

enum {
    CUDA_OK = 0,
    CUDA_OUT_OF_MEMORY = 2, /* in the driver and the runtime alike */
    CUDA_NOT_INITIALIZED = 3,
    CUDA_LOCATION_DEVICE = 1,
    CUDA_POINTER_DEVICE = 9,
    CUDA_POINTER_POOL = 17,
    CUDA_POOL_RESERVED = 5,
    CUDA_NEWEST_KNOWN = 13000, /* the headers that the table of hooks was checked against */
};

/* How CUmemAllocationProp, CUmemPoolProps and cudaMemPoolProps all begin. */
struct cuda_memory_properties {
    int32_t allocation_type, handle_types;
    int32_t location_type, location_id;
};
