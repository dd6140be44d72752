/* Calls of the real dlsym and dlclose, past our own, and a count of the libraries unloaded. */
#pragma once

#include "base/memory.h"

#include <dlfcn.h>
#include <stdatomic.h>

typedef void *dlsym_function(void *handle, const char *name);

/* What the job would call without us: a later preload's dlsym, or else the real one. */
dlsym_function *loader_next_dlsym(void);

/* These two take the loader's lock. They are for our constructors, for the job's own dlsym and
 * dlclose, and for threads that nobody awaits without a deadline. A hook has libraries.h. */
void *loader_symbol(void *handle, const char *name);
/* The real dlclose. */
int loader_close(void *handle);

/* Goes up when what is remembered about addresses must be worked out again: after dlclose has
 * really unloaded a library, or when the unwinder comes late. */
extern _Atomic uint64_t loader_unloads;

/* No dlclose from now on unloads the library that holds `address`. */
void loader_keep(const void *address);

/* Whether the job's calls of dlsym come to us, not to an earlier preload. */
bool loader_comes_first(void);

bool loader_is_ours(const void *address);
