/* The model's thread: it takes events from the queue, keeps the model, and turns both into chunks.
 * It calls no CUDA, NVML or loader function and does no I/O, because a failing thread waits for
 * it while holding the allocator's lock, the GIL and perhaps the loader's. */
#pragma once

#include <stdbool.h>

bool model_thread_start(void);
