/* Replaces the texts that a model has from the traced program, for a copy that is to be shared. */
#pragma once

#include "core/model/state.h"

/* Appends what takes the place of a range's name. */
typedef void range_renamer(void *context, struct buffer *out, const char *name);

/* `catalog` takes the place of the model's, and must have the same ids. `rename` may be NULL. */
void model_rename(struct model *model, struct catalog *catalog, range_renamer *rename,
                  void *context);
