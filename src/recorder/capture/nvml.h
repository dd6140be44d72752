/* Who holds memory on a GPU, from NVML if the machine has it. May be slow, so it is asked beside
 * the job's threads, and only at a failure. */
#pragma once

#include "base/bytes.h"
#include "recorder/capture/driver.h"

/* Appends a pid and its bytes, as varints, for each process; nothing if NVML cannot say. */
void nvml_list_processes(const struct device_identity *identity, struct buffer *out);
