/* The dynamic loader, past our own dlsym and dlclose. These take the loader's lock, so none may
 * be called under a lock of ours. */
#pragma once

#include "base/memory.h"

#include <dlfcn.h>
#include <stdatomic.h>

typedef void *dlsym_function(void *handle, const char *name);

dlsym_function *loader_real_dlsym(void);
/* What the job would call without us: a later preload's dlsym, or else the real one. */
dlsym_function *loader_next_dlsym(void);
void *loader_symbol(void *handle, const char *name);
/* The real dlclose. Counts `loader_unloads` up if a library really went. */
int loader_close(void *handle);
extern _Atomic uint64_t loader_unloads;

/* Any use of the loader clears what dlerror would say, and frees what it said last. These keep the
 * job's error aside meanwhile; before glibc 2.34 they do nothing. */
void *loader_take_error(void);
void loader_restore_error(void *error);

/* Whether the job's calls of dlsym come to us, not to an earlier preload. */
bool loader_comes_first(void);

bool loader_is_ours(const void *address);
/* The path of the binary that holds `address`, or "". */
const char *loader_path_of(const void *address);
