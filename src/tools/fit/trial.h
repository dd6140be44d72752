/* What one process asked of one GPU at one size: its blocks in order, and their sites. Here a site
 * is a whole stack together with the module that was running. */
#pragma once

#include "tools/replay/request_log.h"

struct trial_block {
    uint64_t bytes; /* as asked for */
    uint64_t born;
    uint32_t site, label;
    uint32_t step;   /* of the outer loop, from 0; the first has the set-up in it */
    bool is_rounded; /* no shape tells its bytes more closely than a block's grain */
};

struct trial_site {
    uint64_t key, line_key; /* as struct stack_keys has them, with the module */
    uint32_t stack, module;
    VEC(uint32_t) blocks;
    uint64_t most_bytes; /* that it had alive at once */
};

/* A block's allocation or its free. */
struct change {
    uint32_t block : 31, is_free : 1;
};

struct trial {
    uint64_t size;
    struct trace trace;
    uint16_t device;
    bool was_stopped; /* the job would have gone on */

    struct request_log log;
    VEC(struct trial_block) blocks; /* one for each LOG_ALLOC */
    VEC(struct change) changes;
    VEC(struct trial_site) sites;
    struct hash_table sites_by_key; /* each index, plus 1 */
    VEC(uint32_t) step_starts;      /* the first block of each step of the outer loop */
    bool has_more_later;  /* the steps that were not read have a larger or a new block, ... */
    uint32_t later_stack; /* ... from this stack; or 0, if only a higher peak */
};

/* Frees all but its trace. */
void trial_clear(struct trial *trial);

/* NULL if it has none. */
const struct trial_site *trial_site(const struct trial *trial, uint64_t key);

static inline const struct device *trial_device(const struct trial *trial)
{
    return trial->trace.model.devices[trial->device];
}

/* At a size of 1, PyTorch skips copies that it makes at every other. */
static inline bool trial_is_special(const struct trial *trial)
{
    return trial->size == 1;
}

/* Equal for the blocks of one trial that have the same site, shape and bytes. */
static inline uint64_t block_likeness(const struct trial_block *block)
{
    return hash_step(hash_step(0, (uint64_t)block->site << 32 | block->label), block->bytes);
}
