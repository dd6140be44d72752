/* Finds a block's curve with no pairing: from whether the same Python line has, in every other
 * trial, a block of the same shape or of one with a dimension in proportion. */
#pragma once

#include "tools/fit/curve.h"
#include "tools/fit/trial.h"

/* Starts with the trials, in rising order of size, and zeros. */
struct line_index {
    const struct trial *trials;
    size_t last;
    struct hash_table shapes[MAX_TRIALS]; /* by line and shape; each is filled at its first use */
};

/* `block` is of the last trial. */
bool fit_by_line(struct line_index *index, const struct trial_block *block, struct curve *curve);
void line_index_free(struct line_index *index);
