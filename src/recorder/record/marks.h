/* The steps and ranges that a program marks through cutrace.h. None of them starts a trace, so
 * those that come before the first allocation are kept until it. */
#pragma once

void marks_step(void);
void marks_push(const char *name);
void marks_pop(void);

/* Records what was marked before recording began. */
void marks_record_early(void);
