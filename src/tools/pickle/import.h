/* A PyTorch memory snapshot, turned into a trace that every command reads like any other. */
#pragma once

#include "base/bytes.h"

/* So that 32 bits number its values. */
#define PICKLE_MAX_SIZE (4 * GIB - MIB)

/* Fills the empty `trace` with a whole trace file. The file's `name` gives its job and rank.
 * Returns false with the cause in `problem`, which starts empty too. */
bool snapshot_import(struct buffer *trace, const uint8_t *bytes, size_t size, const char *name,
                     struct buffer *problem);
