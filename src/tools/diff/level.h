/* Takes out of two traces' stacks what only one of them could have recorded, so that the same code
 * gets the same name in both. */
#pragma once

#include "tools/diff/sides.h"
#include "tools/input/trace.h"

void stacks_level(struct trace traces[SIDES]);
