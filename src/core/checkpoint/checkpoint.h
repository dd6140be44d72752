/* A checkpoint is a model's whole state as bytes. A reader starts at one, so the events before it
 * may be overwritten. */
#pragma once

#include "core/model/model.h"

#define ALL_STACKS SIZE_MAX
#define STACKS_IN_USE (SIZE_MAX - 1)

/* To fold blocks is to keep one total for each site in their place. Only its address tells when a
 * tensor sleeps and wakes, so FOLD_MOST leaves those that can. FOLD_ALL is for a checkpoint that no
 * event follows. */
enum folding { FOLD_NONE, FOLD_MOST, FOLD_ALL };

/* What to give up for room. */
struct NAMED_FIELDS checkpoint_detail {
    enum folding fold;
    bool drops_labels; /* of blocks; a failure always keeps its own */
    size_t stacks;     /* ALL_STACKS, STACKS_IN_USE, or how many of the largest to keep */
};

/* Replaces `out`, and `written` by the stacks that the checkpoint defines. With no `written` the
 * caller cannot define a label again at its next use, so unused ones are kept too.
 * The model changes only in that the timeline's open intervals close. */
void checkpoint_write(struct buffer *out, struct model *model, struct checkpoint_detail detail,
                      struct catalog_progress *written);

/* Loads into a model fresh from model_init, which must be freed if this returns false. */
bool checkpoint_read(struct model *model, struct cursor in);
/* Gives `sink` the events that define what the checkpoint names, and skips its state. */
void checkpoint_read_definitions(struct cursor in, event_sink *sink, void *context);
