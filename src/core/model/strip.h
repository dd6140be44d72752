/* Prepares a model for a bundle: it can lose detail, for room, and the traced program's texts. */
#pragma once

#include "core/model/state.h"

/* Each of these goes on from the one before. Totals, the peak and the sizes of failures stay exact.
 * With the blocks go the steps and the causes' evidence; their bytes then have no known site. */
void strip_blocks(struct model *model);
/* The timeline keeps its peak and its failures. */
void strip_history(struct model *model);
void strip_notes(struct model *model);

/* Appends what takes the place of a range's name. */
typedef void range_renamer(void *context, struct buffer *out, const char *name);

/* `catalog` takes the place of the model's, and must have the same ids. `rename` may be NULL. */
void model_rename(struct model *model, struct catalog *catalog, range_renamer *rename,
                  void *context);
