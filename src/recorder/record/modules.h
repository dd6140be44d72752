/* Gives the running nn.Module its label. Its path comes from the largest model that is known to
 * have it, so a layer keeps its name when checkpointing runs it alone. */
#pragma once

#include "base/memory.h"

/* For the stack that this thread has just captured. Returns 0 outside any module. */
uint32_t running_module_label(void);
