/* A snapshot's lists of frames, as the frames and stacks of a trace. */
#pragma once

#include "base/hash.h"
#include "core/stacks/catalog.h"
#include "tools/pickle/reader.h"

struct stacks {
    struct pickle *pickle; /* its values' tags remember the frames and lists that have been seen */
    event_sink *sink;      /* receives each definition once */
    void *context;
    const struct catalog *catalog; /* where the sink puts them */
    struct hash_table frame_ids, stack_ids;
    uint32_t frame_count, stack_count;
    uint64_t text_bytes, copied_links;
    bool is_full; /* some stacks were left unknown */
};

/* The id of the stack in the "frames" and "forward_frames" of `dict`; 0 if it has none. */
uint32_t stacks_identify(struct stacks *stacks, value_id dict);
/* The same frames with another caller and more flags. Either id may be 0. */
uint32_t stacks_with_caller(struct stacks *stacks, uint32_t stack, uint32_t caller, unsigned flags);
/* The Python frames of a stack that has some, without the innermost. */
uint32_t stacks_python_caller(struct stacks *stacks, uint32_t stack);
void stacks_free(struct stacks *stacks);
