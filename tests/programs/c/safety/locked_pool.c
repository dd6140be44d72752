/* An allocator that holds its lock across fork, and calls CUDA under that lock. It is loaded
 * before the recorder, so its fork handler runs after the recorder's. */
#include "../safety.h"

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static _Atomic bool is_locked, fork_is_waiting;

static void before_fork(void)
{
    fork_is_waiting = true;
    pthread_mutex_lock(&lock);
}

static void unlock(void)
{
    pthread_mutex_unlock(&lock);
}

__attribute__((constructor)) static void watch_forks(void)
{
    pthread_atfork(before_fork, unlock, unlock);
}

static void *grow(void *unused)
{
    pthread_mutex_lock(&lock);
    is_locked = true;
    while (!fork_is_waiting)
        sched_yield();
    allocate(2000);
    unlock();
    return unused;
}

pthread_t pool_grow_during_next_fork(void)
{
    pthread_t thread = start_thread(grow, 0);
    while (!is_locked)
        sched_yield();
    return thread;
}
