/* Steps that repeat exactly. Once the allocator ends such a step as it ended an earlier one, the
 * steps that follow can do nothing new, so a replay skips them and loses nothing. */
#pragma once

#include "tools/replay/request_log.h"

/* Fills the `repeats` of a finished log. It numbers the slots anew, and drops the readings of free
 * memory that changed nothing. */
void request_log_find_repeats(struct request_log *log);
