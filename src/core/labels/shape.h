/* A tensor's dtype and dimensions as its label gives them, and the range of several tensors'. */
#pragma once

#include "base/text.h"
#include "core/stacks/catalog.h"

enum { MAX_RANK = 8 };

enum shape_state {
    SHAPE_EMPTY,   /* of no tensor so far */
    SHAPE_KNOWN,   /* all have one dtype and one rank */
    SHAPE_UNKNOWN, /* they differ in more than that, or one has no shape */
};

struct shape {
    uint8_t state, rank;
    uint64_t dtype; /* may be UNKNOWN, and may be known without the rest */
    uint64_t least[MAX_RANK], most[MAX_RANK]; /* equal for one tensor */
};

struct shape shape_of(const struct catalog *catalog, uint32_t label);
void shape_merge(struct shape *into, const struct shape *shape);
/* Equal for the same dimensions in any order, since a gradient may be made transposed. It is 0 for
 * an unknown shape. */
uint64_t shape_key(const struct shape *shape);

static inline bool shape_varies_in(const struct shape *shape, size_t dimension)
{
    return shape->least[dimension] != shape->most[dimension];
}

bool shape_varies(const struct shape *shape);

/* "float32[2,4096,151936]", or "float32[2,512..4096,151936]". The shape must be known. */
void text_shape(struct text *out, const struct shape *shape);
