/* The contents of a file from torch.cuda.memory._dump_snapshot(), in one form for all releases: the
 * allocator's segments and blocks at the end, and the entries of "device_traces" that led there. */
#pragma once

#include "core/pytorch/conf.h"
#include "tools/pickle/stacks.h"

enum action {
    ACTION_ALLOC,
    ACTION_FREE_REQUESTED,
    ACTION_FREE_COMPLETED,
    ACTION_SEGMENT_ALLOC,
    ACTION_SEGMENT_FREE,
    ACTION_SEGMENT_MAP,
    ACTION_SEGMENT_UNMAP,
    ACTION_OOM,
    ACTIONS,
};

extern const char *const action_names[ACTIONS];

struct snapshot_entry {
    uint64_t time;          /* as a trace counts it, from 1 */
    uint64_t address, size; /* an OOM's address is the device's free bytes, or UNKNOWN */
    uint64_t stream;
    uint32_t stack;
    uint8_t action, device;
    bool is_private;  /* it belongs to a graph's pool, or to a MemPool */
    bool is_backward; /* its block was made in a backward pass; its stack now says so */
};

/* A segment, a page or a run of pages. */
struct extent {
    uint64_t address, size;
    uint64_t page; /* the size of each; 0 for a plain segment */
    uint64_t stream;
    uint32_t stack;
    uint8_t device;
    bool is_private;
};

/* A block, from its allocation until it can be used again. */
struct snapshot_block {
    uint64_t address, requested;
    uint64_t size; /* 0 until it is known */
    uint32_t stack;
    uint8_t device;
    bool is_pending; /* freed, but another stream may still use it */
};

struct pytorch_snapshot {
    VEC(struct extent) segments;
    VEC(struct snapshot_block) blocks;
    VEC(struct snapshot_entry) entries; /* of all devices, oldest first */
    struct conf conf;
    struct cursor settings; /* the text of PYTORCH_CUDA_ALLOC_CONF, inside the pickle */
    bool is_timed;
    bool is_export; /* cutrace wrote it, so entries give the sizes of blocks and not of requests */
    bool omits_frees; /* PyTorch 2.0 records none for a block that is older than its history */
    uint64_t start_unix_us;
    uint64_t rank, troubles; /* of the trace that cutrace made it from; else UNKNOWN and 0 */
};

/* Returns false with the cause in `problem`. Free the snapshot either way. */
bool pytorch_snapshot_read(struct pytorch_snapshot *snapshot, struct stacks *stacks,
                           struct buffer *problem);
/* Gives the allocations of backward passes stacks that say so. */
void pytorch_snapshot_find_backward(struct pytorch_snapshot *snapshot, struct stacks *stacks);
void pytorch_snapshot_free(struct pytorch_snapshot *snapshot);

/* The page size of a mapped run of `size` bytes. Only the large pool maps whole large pages. */
static inline uint64_t page_of(const struct conf *conf, uint64_t size)
{
    return size % conf->large_segment == 0 ? conf->large_segment
           : size % SMALL_PAGE == 0        ? SMALL_PAGE
                                           : size;
}
