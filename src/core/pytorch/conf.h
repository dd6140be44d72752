/* The settings of PyTorch's caching allocator, in the syntax of PYTORCH_CUDA_ALLOC_CONF. */
#pragma once

#include "base/bytes.h"

enum { DIVISION_RANGES = 16 }; /* powers of two, from 1 MiB up */

/* Every block is a multiple of this. */
#define BLOCK_GRAIN ((uint64_t)512)
/* Requests up to this size are served by the small pool, and all others by the large pool. */
#define SMALL_REQUEST MIB
/* The size of the small pool's segments, and of its pages when segments are expandable. */
#define SMALL_PAGE (2 * MIB)
#define NO_LIMIT UINT64_MAX
/* Sizes stay below this, so that their sums cannot overflow. */
#define LARGEST_SIZE ((uint64_t)1 << 48)

static inline bool is_block_size(uint64_t size)
{
    return size && size % BLOCK_GRAIN == 0 && size <= LARGEST_SIZE;
}

struct conf {
    bool expandable;
    uint64_t max_split;     /* or NO_LIMIT */
    uint64_t max_rounding;  /* how much larger than its request an unsplittable block may be */
    uint64_t large_segment; /* also the page of an expandable segment */
    uint64_t divisions[DIVISION_RANGES]; /* roundup_power2_divisions; 0 for none */
    double fraction;                     /* per_process_memory_fraction; 0 if not given */
    double threshold;                    /* garbage_collection_threshold; 0 if not given */
};

struct conf conf_default(void);
/* Takes settings as people type them. Returns false with the cause in `problem`; `conf` then still
 * holds every setting that could be read. */
bool conf_parse(struct conf *conf, const char *text, struct buffer *problem);
/* The same for the settings that a job ran with. It skips any that it cannot read. */
struct conf conf_as_recorded(const char *text);
/* As PyTorch takes it; nothing for the defaults. */
void conf_format(struct buffer *out, const struct conf *conf);

bool conf_rounds(const struct conf *conf);
bool conf_same_rounding(const struct conf *a, const struct conf *b);
/* Whether both put every block in the same place, given enough memory. */
bool conf_same_placement(const struct conf *a, const struct conf *b);

/* The size that the allocator looks for, given a request. */
uint64_t conf_round_up(const struct conf *conf, uint64_t size);
/* The largest such size that is at most `size`. */
uint64_t conf_round_down(const struct conf *conf, uint64_t size);
/* The segment that the allocator asks the driver for when no free block holds that size. */
uint64_t conf_segment_size(const struct conf *conf, uint64_t size);
/* What the fraction allows of a device, or NO_LIMIT. */
uint64_t conf_cap(const struct conf *conf, uint64_t capacity);

/* The library that holds the caching allocator. */
static inline bool is_allocator_library(const char *path)
{
    return starts_with(path_leaf(path), "libc10_cuda");
}

/* Whether the cache is off, so that each tensor is a driver allocation. A variable turns it off,
 * and so does a call at run time. The allocator then calls CUDA from its outermost function, and
 * otherwise from several frames further in. Give NULL or 0 for what is not known. */
#define CACHE_OFF_VARIABLE "PYTORCH_NO_CUDA_MEMORY_CACHING"

static inline bool cache_is_off(const char *variable, size_t allocator_frames)
{
    return (variable && strcmp(variable, "0") != 0) || allocator_frames == 1;
}
