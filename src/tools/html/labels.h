/* The words for the shapes, modules and holders that a page's blocks refer to. */
#pragma once

#include "core/stacks/catalog.h"

#include <jansson.h>

enum label_reading { AS_SHAPE, AS_MODULE, AS_HOLDER, READINGS };

struct labels {
    VEC(uint64_t) weights[READINGS]; /* by a label's id; 0 if no block has it */
};

/* Asks for a label to be in the page. The heaviest are kept if not all fit. */
void labels_use(struct labels *labels, const struct catalog *catalog, enum label_reading reading,
                uint32_t label, uint64_t weight);
/* Keeps to about `allowance` bytes. */
json_t *labels_encode(const struct labels *labels, const struct catalog *catalog,
                      uint64_t allowance);
void labels_free(struct labels *labels);
