/* glibc's dynamic loader has two locks, and either's holder may be waiting for a hook's caller.
 *
 * The loader's lock is held while constructors and destructors run. dlopen, dlsym and dladdr take
 * it, so hooks call none of them.
 *
 * The list's lock is held to link or unlink a library, and while dl_iterate_phdr runs a callback.
 * threadpoolctl's callback, for one, waits for the GIL. */
#pragma once

#include <pthread.h>
#include <stdbool.h>
#include <stdint.h>

/* Whether this thread holds the loader's lock, as in a constructor that dlopen runs. */
bool loader_lock_is_held_here(void);

/* Runs `work` under the loader's lock, so that no other thread loads a library or looks a name up
 * with dlsym. False, and no work, if the lock is not recognized or stays taken. Not for a hook. */
bool loader_try_hold(void (*work)(void *), void *argument);

/* Runs `work` while no library joins or leaves the list. One in it may be only half loaded. */
void libraries_hold(void (*work)(void *), void *argument);
/* The same, with the lock itself. If a thread has stopped in a callback, false and no work. */
bool libraries_try_hold(void (*work)(void *), void *argument);

/* To be asked before dlopen, which waits for the list while it holds the loader's lock and one that
 * pthread_create takes. Even on a thread of our own, that could stop the job. */
bool libraries_list_is_free(void);
/* Waits until it is. */
void libraries_await_list(void);

/* Takes any mutex, unless that takes too long. */
bool lock_within(pthread_mutex_t *lock, uint64_t wait_ns);
