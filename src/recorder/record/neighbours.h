/* The other processes on a GPU at a failure, from NVML and the job's other traces. NVML can take
 * seconds to start, or hang, so it has a thread of its own, from the first failure on. */
#pragma once

#include "base/bytes.h"
#include "recorder/capture/driver.h"

/* False if the question could not be put by `deadline`. Otherwise neighbours_await must follow. */
bool neighbours_ask(const struct device_identity *device, uint64_t deadline);

/* Appends NVML's list of processes, if it comes in time. */
void neighbours_await(struct buffer *answer, uint64_t deadline);
