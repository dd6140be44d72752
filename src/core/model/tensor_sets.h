/* One moment's live tensors, summed over those that agree in all that is known of them. The tables
 * by shape, module, holder and use are all sums of these. */
#pragma once

#include "core/model/uses.h"

struct tensor_set {
    uint32_t stack, label, module;
    uint32_t holder; /* a label, HOLDER_NOT_FOUND, or 0 if no walk has seen them */
    uint8_t kind;
    uint64_t bytes, blocks;
};

typedef VEC(struct tensor_set) tensor_set_list;

/* A 70B model in training has about half as many. */
enum { SETS_KEPT = 8192 };

/* Merges the sets that agree, drops the empty ones, and puts the largest first. Beyond `most`, sets
 * lose their shapes and modules, and beyond twice that all but their kind. */
void sets_normalize(tensor_set_list *sets, size_t most);
/* Gives the holders of `tensors` to the sets that they were counted in before the walk. */
void sets_take_holders(tensor_set_list *sets, const struct catalog *catalog,
                       const block_list *tensors);

/* UNKNOWN if neither the set's label nor its holder's has one. */
uint64_t set_dtype(const struct catalog *catalog, const struct tensor_set *set);
