/* Contexts: making one can run out of memory, and ending one frees its allocations with no call. */
#pragma once

#include "recorder/capture/driver.h"

/* The context whose end would free what this thread allocates now. */
uint64_t owning_context(uint16_t current_device);
