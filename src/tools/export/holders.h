/* What held each tensor. A walk comes long after a tensor's allocation, and an export writes as it
 * reads, so the holders are gathered by a pass of their own. */
#pragma once

#include "tools/export/changes.h"

/* Takes the walks up to the window's end, and the one that follows an OOM before then. Of those, a
 * tensor has the last one that saw it. The caller clears the table. */
struct hash_table holders_gather(struct trace *trace, struct window window);
/* A label, HOLDER_NOT_FOUND, or 0 if no walk saw the block. */
uint32_t holders_find(const struct hash_table *holders, const struct block *block);
