/* Takes out of two traces' stacks what only one of them could have recorded, so that the same code
 * gets the same name in both. */
#pragma once

#include "compare/sides.h"
#include "load/trace.h"

void stacks_level(struct trace traces[SIDES]);
