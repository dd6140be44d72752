/* The recorder's side of trace/breakpoints.h. */
#pragma once

#include "trace/breakpoints.h"

/* NULL unless `cutrace fit` has started this process. */
extern struct breakpoints *breakpoints;

void breakpoints_open(void);
/* Waits for as long as this process has a breakpoint at `stack`. */
void breakpoints_wait(uint32_t stack);
