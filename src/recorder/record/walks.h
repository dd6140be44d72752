/* When the job's objects are walked for holders, and the events that tell of it. */
#pragma once

#include "base/memory.h"

/* Just before PyTorch's OOM is recorded: says whether a walk is to follow. */
void walks_announce(void);
/* The next failures are walked as a process's first ones are. */
void walks_start_afresh(void);
/* Whether one is announced, and this thread can make it. It is cheap while none is. */
bool walks_is_due_here(void);
/* Makes that walk. Returns the queue's position after its last event, or 0. */
uint64_t walks_follow_failure(void);

void walks_precede_dump(void);
