/* Cuts a model down to what a job of very many ranks has room for. Its totals, its peak and the
 * sizes of its failures stay exact. Each of these goes on from the one before. */
#pragma once

#include "core/model/state.h"

/* What they held shows as memory with no known site. The steps, and the evidence for causes that
 * rests on blocks, go with them. */
void strip_blocks(struct model *model);
/* The timeline keeps its peak and its failures. */
void strip_history(struct model *model);
void strip_notes(struct model *model);
