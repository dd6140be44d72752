/* What a PyTorch snapshot holds, in one form for every release's layout: the allocator's state at
 * the end, and the entries that led to it. */
#pragma once

#include "core/pytorch/conf.h"
#include "tools/pickle/stacks.h"

#define BLOCK_UNIT ((uint64_t)512)
#define LARGEST_SMALL_BLOCK MIB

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

struct entry {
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
struct life {
    uint64_t address, requested;
    uint64_t size; /* 0 until it is known */
    uint32_t stack;
    uint8_t device;
    bool is_pending; /* at the moment in question */
};

enum { ROUNDING_RANGES = 16 };

struct allocator_rules {
    uint64_t max_split; /* UNKNOWN for no limit */
    uint64_t large_page;
    uint64_t divisions[ROUNDING_RANGES]; /* for each power of two from 1 MiB */
    bool sizes_are_whole;                /* entries give the sizes of blocks, not of requests */
};

struct dump {
    VEC(struct extent) segments;
    VEC(struct life) blocks;
    VEC(struct entry) entries; /* of all devices, oldest first */
    struct allocator_rules rules;
    struct cursor settings; /* the text of PYTORCH_CUDA_ALLOC_CONF, inside the pickle */
    bool is_timed;
    bool omits_frees; /* PyTorch 2.0 records none for a block that is older than its history */
    uint64_t start_unix_us;
    uint64_t rank, troubles; /* of the trace that cutrace made it from; else UNKNOWN and 0 */
};

/* Returns false with the cause in `problem`. Free the dump either way. */
bool dump_read(struct dump *dump, struct stacks *stacks, struct buffer *problem);
void dump_free(struct dump *dump);

/* Only the large pool maps whole large pages. */
static inline uint64_t page_of(const struct allocator_rules *rules, uint64_t size)
{
    return size % rules->large_page == 0 ? rules->large_page
           : size % SMALL_PAGE == 0      ? SMALL_PAGE
                                         : size;
}
