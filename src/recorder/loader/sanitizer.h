/* A job that was built with a sanitizer: ASan, LSan, TSan, MSan or one of their kin.
 *
 * Its runtime takes over the C library's functions, and so sees our calls but not the code between
 * them. To TSan our atomics are then races, to MSan what we wrote is uninitialized, and to LSan
 * what only our threads point at has leaked in a forked child. So our calls go past the runtime,
 * and our heap is the C library's own. That asks nothing of the runtime or its settings.
 *
 * What the C library allocates for its caller is on the sanitizer's heap still, where we could not
 * free it. Hence the recorder calls no strdup, asprintf, scandir or getcwd(NULL). */
#pragma once

#include "base/memory.h"

#include <link.h>

/* A library that is sanitized itself, to find its own faults, needs the runtime to see it. */
#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
#define LIBRARY_IS_SANITIZED 1
#else
#define LIBRARY_IS_SANITIZED 0
#endif

/* Each does nothing without a runtime. The first must come before we allocate anything. */
void sanitizer_bypass_in_recorder(void);
void sanitizer_bypass_in_unwinder(const struct link_map *unwinder);

/* For a thread of ours that runs a library which the job has not asked for. */
void sanitizer_ignore_leaks_of_thread(void);

/* Whether the address is in ASan's runtime, and that is a shared library. */
bool sanitizer_is_shared_asan(const void *address);
