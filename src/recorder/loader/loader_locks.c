#include "recorder/loader/loader_locks.h"

#include "base/wakeup.h"
#include "recorder/loader/dynamic.h"
#include "recorder/loader/mode.h"

#define FORK_WAIT MILLISECONDS(1000)
#define LIST_WAIT MILLISECONDS(100)
#define LOADER_WAIT MILLISECONDS(10000)

/* A child that is forked while another thread holds the list could never load a library. Neither
 * side waits for ever, since a fork handler of the job's may be waiting for the other. */
static struct {
    _Atomic int readers, forks;
    _Atomic uint64_t deadline;
    _Atomic pthread_t forking_thread;
    struct wakeup change;
} gate;

static void before_fork(void)
{
    gate.deadline = now_ns() + FORK_WAIT;
    gate.forking_thread = pthread_self();
    gate.forks++;
    wait_until(&gate.change, !gate.readers, gate.deadline);
}

static void after_fork(void)
{
    gate.forks--;
    wake(&gate.change);
}

static void after_fork_in_child(void)
{
    gate.forks = gate.readers = 0;
}

static void leave_gate(void)
{
    gate.readers--;
    if (gate.forks)
        wake(&gate.change);
}

static void enter_gate(void)
{
    gate.readers++;
    while (gate.forks && !pthread_equal(gate.forking_thread, pthread_self()) &&
           now_ns() < gate.deadline) {
        leave_gate();
        wait_until(&gate.change, !gate.forks, gate.deadline);
        gate.readers++;
    }
}

/* No public call takes either lock with a deadline. They lie together in _rtld_global. */
struct locks {
    pthread_mutex_t loader, list;
};

static struct locks *_Atomic locks; /* NULL under a glibc where they are not recognized */

UNSANITIZED static pid_t owner_of(const volatile pthread_mutex_t *lock)
{
    return lock->__data.__owner;
}

static bool is_held_here(const pthread_mutex_t *lock)
{
    return owner_of(lock) == syscall(SYS_gettid);
}

UNSANITIZED static int find_lock_held_twice(struct dl_phdr_info *info, size_t size, void *found)
{
    (void)info, (void)size;
    struct definition state = {0};
    for (const struct link_map *at = _r_debug.r_map; at && !state.address; at = at->l_next)
        state = dynamic_definition(at, "_rtld_global");
    for (size_t at = 0; at + sizeof(struct locks) <= state.size; at += _Alignof(struct locks)) {
        struct locks *candidate = (void *)((char *)state.address + at);
        if (candidate->loader.__data.__kind == PTHREAD_MUTEX_RECURSIVE &&
            candidate->list.__data.__kind == PTHREAD_MUTEX_RECURSIVE &&
            candidate->list.__data.__count == 2 && is_held_here(&candidate->list))
            *(struct locks **)found = candidate;
    }
    return 1;
}

static int hold_again(struct dl_phdr_info *info, size_t size, void *found)
{
    (void)info, (void)size;
    return dl_iterate_phdr(find_lock_held_twice, found);
}

bool loader_lock_is_held_here(void)
{
    return locks && is_held_here(&locks->loader);
}

bool loader_try_hold(void (*work)(void *), void *argument)
{
    if (!locks || !lock_within(&locks->loader, LOADER_WAIT))
        return false;
    work(argument);
    pthread_mutex_unlock(&locks->loader);
    return true;
}

UNSANITIZED static bool is_unloading(pid_t thread)
{
    return _r_debug.r_state == RT_DELETE && owner_of(&locks->loader) == thread;
}

/* False if a thread has stopped in a callback. Its hold on the list then does for us too. A hook
 * reads the list many times, so that finding is kept for a while. */
static bool lock_list(void)
{
    static _Atomic pid_t stopped;
    static _Atomic uint64_t stopped_until;
    while (pthread_mutex_trylock(&locks->list) != 0) {
        pid_t holder = owner_of(&locks->list);
        if (holder && holder == stopped && now_ns() < stopped_until && !is_unloading(holder))
            return false;
        if (lock_within(&locks->list, LIST_WAIT))
            break;
        stopped_until = now_ns() + LIST_WAIT;
        stopped = holder;
    }
    stopped = 0;
    return true;
}

struct held_work {
    void (*work)(void *);
    void *argument;
};

static int run_held(struct dl_phdr_info *info, size_t size, void *context)
{
    (void)info, (void)size;
    const struct held_work *held = context;
    held->work(held->argument);
    return 1;
}

static bool hold(struct held_work held, bool needs_lock)
{
    bool is_locked = true;
    enter_gate();
    if (locks) {
        is_locked = lock_list();
        if (is_locked || !needs_lock)
            run_held(NULL, 0, &held);
        if (is_locked)
            pthread_mutex_unlock(&locks->list);
    } else {
        dl_iterate_phdr(run_held, &held);
    }
    leave_gate();
    return is_locked;
}

void libraries_hold(void (*work)(void *), void *argument)
{
    hold((struct held_work){work, argument}, false);
}

bool libraries_try_hold(void (*work)(void *), void *argument)
{
    return hold((struct held_work){work, argument}, true);
}

static void do_nothing(void *context UNUSED)
{
}

bool libraries_list_is_free(void)
{
    return libraries_try_hold(do_nothing, NULL);
}

void libraries_await_list(void)
{
    while (!libraries_list_is_free())
        nanosleep(&(struct timespec){.tv_nsec = LIST_WAIT}, NULL);
}

/* Before the recorder's constructor, so that a fork closes the gate only once it has the lock of
 * the stacks, whose holder may need to pass. */
__attribute__((constructor(101))) static void watch_locks(void)
{
    struct locks *found = NULL;
    if (library_mode() == MODE_OTHER_LIBC)
        return;
    pthread_atfork(before_fork, after_fork, after_fork_in_child);
    dl_iterate_phdr(hold_again, &found);
    if (found && !is_held_here(&found->list))
        locks = found;
}

bool lock_within(pthread_mutex_t *lock, uint64_t wait_ns)
{
    uint64_t deadline = clock_ns(CLOCK_REALTIME) + wait_ns;
    struct timespec until = {(time_t)(deadline / 1000000000), (long)(deadline % 1000000000)};
    return pthread_mutex_timedlock(lock, &until) == 0;
}
