/* Finds the definitions of stacks and labels in the chunks that a reading passes over. An epoch
 * need not define what it does not use, so these can be the only ones. */
#pragma once

#include "core/stacks/catalog.h"
#include "trace/reader.h"

/* Takes the frames, stacks and labels of a batch or a checkpoint, and nothing else. */
void definitions_take(struct catalog *catalog, const struct reader *reader,
                      const struct chunk *chunk);

/* The tail defines only what is new to the whole run. This takes what else its events name from the
 * chunks before index `end`, going back an epoch at a time for as long as any is missing. */
void definitions_take_for_tail(struct catalog *catalog, const struct reader *reader, size_t end);
