/* The threads that do the recorder's slow work, so that the job's own threads need not. */
#pragma once

#include "base/bytes.h"
#include "recorder/capture/driver.h"

/* model_thread.c */
bool model_thread_start(void);

/* background.c: waits for its first look for raw exits, so that the trace begins with the answer.
 * It records nothing until the recorder is active. */
bool background_start(void);

/* Waits until every frame so far is named; not at all while an earlier wait's question is still
 * open. It is safe in a signal handler. */
void background_catch_up(uint64_t deadline);

/* neighbours.c: false if the question could not be put by `deadline`. Otherwise neighbours_await
 * must follow. */
bool neighbours_ask(const struct device_identity *device, uint64_t deadline);

/* Appends NVML's list of processes, if it comes in time. */
void neighbours_await(struct buffer *answer, uint64_t deadline);
