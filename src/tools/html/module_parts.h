/* The groups of modules by which a timeline is stacked. They are those of the report's table of
 * modules, in which the repeated layers of a model are folded together. */
#pragma once

#include "base/hash.h"
#include "tools/html/labels.h"
#include "tools/html/pack.h"

struct module_parts {
    VEC(uint32_t) of_labels; /* by a module's label: its part plus 1; 0 until it is asked for */
    VEC(uint32_t) examples;  /* a label of each part from 1 up */
    struct hash_table numbers;
};

uint32_t module_parts_find(struct module_parts *parts, const struct catalog *catalog,
                           uint32_t label);

/* Part 0 is that of no module. */
static inline uint32_t module_part(struct module_parts *parts, const struct catalog *catalog,
                                   uint32_t label)
{
    uint32_t known = label < parts->of_labels.count ? parts->of_labels.items[label] : 0;
    return known ? known - 1 : module_parts_find(parts, catalog, label);
}

/* Gives `band` the part's name and model, and those of `labels` that belong to it. */
void module_part_describe(json_t *band, const struct module_parts *parts,
                          const struct catalog *catalog, const struct labels *labels, uint32_t part,
                          struct buffer *data);
void module_parts_free(struct module_parts *parts);
