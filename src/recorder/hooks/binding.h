/* Finds the real function behind a hook, as the dynamic loader would without our export. */
#pragma once

#include "base/memory.h"

/* The function that a call from `caller` would have reached past us; NULL if there is none. */
void *binding_for_call(const char *name, const void *caller);

/* Whether the address is in a preload that stands before us. */
bool binding_is_earlier_preload(const void *address);

/* Whether dlsym would find our export where without us it would find nothing. Only for the job's
 * own dlsym, since it may take the loader's lock. */
bool binding_is_only_ours(void *handle, const char *name, const void *caller);
