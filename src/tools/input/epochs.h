/* Replays a long trace's epochs side by side for its timeline, each from its own checkpoint. Where
 * the trace is divided depends on the trace alone, so any number of threads gives one result. */
#pragma once

#include "core/model/model.h"
#include "trace/reader.h"

/* `model` skips steps, and is as the chunks before `first` left it: empty, or just restored. Moves
 * it on, and returns the index of the first chunk that it has not taken in. That is `first` for a
 * short trace. Damage, and a checkpoint that gave up detail, are left to the caller. */
size_t epochs_replay(struct model *model, const struct reader *reader, size_t first);
