/* What the dynamic loader would have done if we did not export a name. These use the loader, so
 * none may be called under a lock of ours. */
#pragma once

#include "base/memory.h"

/* The function that a call from `caller` would have reached past us; NULL if there is none. */
void *binding_for_call(const char *name, const void *caller);

/* Whether dlsym would find our export where without us it would find nothing. */
bool binding_is_only_ours(void *handle, const char *name, const void *caller);
