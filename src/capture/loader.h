/* The dynamic loader, past our own dlsym and dlclose. These take the loader's lock, so none may
 * be called under a lock of ours. */
#pragma once

#include "base/memory.h"

#include <dlfcn.h>
#include <stdatomic.h>

typedef void *dlsym_function(void *handle, const char *name);

dlsym_function *loader_real_dlsym(void);
void *loader_symbol(void *handle, const char *name);
/* The real dlclose. Counts `loader_unloads` up if a library really went. */
int loader_close(void *handle);
extern _Atomic uint64_t loader_unloads;

/* What `caller` would have bound to under `name` without this library; NULL if nothing. */
void *loader_find_for(const char *name, const void *caller);
/* The same, looking through every loaded library as a last resort. */
void *loader_find_anywhere(const char *name, const void *caller);

bool loader_is_ours(const void *address);
/* The path of the binary that holds `address`, or "". */
const char *loader_path_of(const void *address);
