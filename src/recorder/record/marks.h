/* The marks of cutrace.h. None of them starts a trace, so those that come before the first
 * allocation are kept until it. */
#pragma once

void annotate_step(void);
void annotate_push(const char *name);
void annotate_pop(void);

/* Records what was marked before recording began. */
void annotate_catch_up(void);
