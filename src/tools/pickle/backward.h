/* Which of a snapshot's allocations belong to a backward pass, and to which line's.
 *
 * Autograd runs on threads of its own, where PyTorch records C++ frames or none at all. The line
 * shows only in the allocation before: backward() makes the loss's gradient in its own thread. */
#pragma once

#include "tools/pickle/pytorch_snapshot.h"

/* Gives those allocations stacks that say so. */
void backward_find(struct dump *dump, struct stacks *stacks);
