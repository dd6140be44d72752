/* Graph capture, and the memory that graphs own. The driver takes that memory at a launch and keeps
 * it until a trim, and tells only the total. Each growth becomes a block of the call that caused
 * it, and a trim frees the newest. */
#pragma once

#include "base/memory.h"

bool graphs_are_being_captured(void);
/* Has later launches look at the graph memory of `device`, besides their own device's. */
void graphs_watch(uint16_t device);
