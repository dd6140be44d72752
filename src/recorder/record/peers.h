/* The job's other processes on one GPU, found by their traces in the same folder. That works in a
 * container too, where NVML's pids mean nothing. */
#pragma once

#include "base/bytes.h"

/* Records an event for each. `listed` is NVML's pids and their bytes. It reads files, so only the
 * helper's thread may call it. */
void peers_record(const char *uuid, const struct buffer *listed);
