/* A random but lawful job: its events, and beside them a ledger of what it holds. Device 0 has
 * PyTorch's segments and pages, and some that sleep; both devices have direct, pooled and virtual
 * memory. */
#pragma once

#include "core/model/model.h"

enum { WORKLOAD_DEVICES = 2 };

struct holdings {
    uint64_t allocated, reserved, other, asleep, peak_allocated;
};

struct step {
    struct event event; /* each has a time of its own */
    struct buffer payload;
    struct holdings after[WORKLOAD_DEVICES];
    bool is_new_pool_page; /* of device 0: where one lay before, it may be a segment already */
};

typedef VEC(struct step) step_list;

/* The job holds about `slots` blocks at most. It has at least `steps` events, and then exits. */
step_list workload_make(size_t steps, size_t slots, uint32_t stacks);
void workload_free(step_list *steps);

/* Fails unless the model's totals are the ledger's after `step`, and its sites add up to them. */
void assert_holdings(const struct model *model, const struct step *step);
