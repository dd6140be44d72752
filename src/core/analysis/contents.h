/* One moment's tensors summed by site, by kind, by module and by holder. Each list is largest
 * first, and each function takes NULL for evidence that the trace lacks. */
#pragma once

#include "core/labels/holder.h"
#include "core/labels/module.h"
#include "core/model/evidence.h"

/* Some sets together. */
struct tensor_sum {
    uint64_t bytes, blocks;
    struct shape shape;
    uint32_t stack; /* the one with the most bytes */
    bool has_many_sites;
};

struct site_shapes {
    VEC(struct tensor_sum) sums;
    struct hash_table positions;
};

struct site_shapes site_shapes_of(const struct catalog *catalog, const struct evidence *evidence);
void site_shapes_free(struct site_shapes *shapes);
/* Adds one stack's tensors to `sum`. */
void site_shapes_add(const struct site_shapes *shapes, uint32_t stack, struct tensor_sum *sum);
/* Whether `sum` has a shape that holds for every block of `site`. */
bool sum_describes(const struct tensor_sum *sum, const struct site *site);

struct kind_sum {
    struct tensor_sum total;
    enum kind kind;
    uint64_t dtype; /* may be UNKNOWN */
};

typedef VEC(struct kind_sum) kind_list;

kind_list kinds_of(const struct catalog *catalog, const struct evidence *evidence);

/* What one part of a model made, in all the layers that repeat it. */
struct module_sum {
    struct tensor_sum total;
    enum kind kind;
    char *name, *model; /* the second may be NULL */
    uint64_t layers;    /* how many have a share in it; 0 if it is not repeated */
};

typedef VEC(struct module_sum) module_list;

module_list modules_of(const struct catalog *catalog, const struct evidence *evidence);
void modules_free(module_list *modules);

struct holder_sum {
    struct tensor_sum total;
    uint32_t holder; /* as in a set */
    enum kind kind;  /* of the largest set */
    bool views_differ;
};

typedef VEC(struct holder_sum) holder_list;

struct holder holder_of_sum(const struct catalog *catalog, const struct holder_sum *sum);
holder_list holders_of(const struct catalog *catalog, const struct evidence *evidence);
