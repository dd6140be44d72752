#include "tools/input/workers.h"

#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <sys/resource.h>

enum { MOST_THREADS = 8 };
#define MOST_HELD (512 * MIB)
/* A thread's stack and its arena in malloc reserve over 70 MiB of addresses, which count against
 * `ulimit -v`. With a thread for each GiB of that, a command keeps nearly all the room it had. */
#define ADDRESSES_PER_THREAD GIB

struct crew {
    const struct work *work;
    pthread_mutex_t lock;
    pthread_cond_t turn;
    size_t begun, taken;
    bool is_stopped;
};

static size_t thread_count(const struct work *work)
{
    cpu_set_t cores;
    struct rlimit addresses;
    size_t most = min_u64(min_u64(work->count, MOST_THREADS), MOST_HELD / (work->bytes_each + 1));
    /* It fails only on a machine with more cores than the set has room for. */
    if (sched_getaffinity(0, sizeof cores, &cores) == 0)
        most = min_u64(most, (size_t)CPU_COUNT(&cores));
    if (getrlimit(RLIMIT_AS, &addresses) == 0)
        most = min_u64(most, addresses.rlim_cur / ADDRESSES_PER_THREAD);
    return most;
}

/* A thread holds one piece at a time, which bounds the memory. */
static void *serve(void *argument)
{
    struct crew *crew = argument;
    const struct work *work = crew->work;
    pthread_mutex_lock(&crew->lock);
    while (!crew->is_stopped && crew->begun < work->count) {
        size_t index = crew->begun++;
        pthread_mutex_unlock(&crew->lock);
        void *made = work->make(work->context, index);
        pthread_mutex_lock(&crew->lock);
        while (crew->taken != index)
            pthread_cond_wait(&crew->turn, &crew->lock);
        crew->is_stopped |= !work->take(work->context, index, made);
        crew->taken++;
        pthread_cond_broadcast(&crew->turn);
    }
    pthread_mutex_unlock(&crew->lock);
    return NULL;
}

void work_in_order(const struct work *work)
{
    struct crew crew = {work, PTHREAD_MUTEX_INITIALIZER, .turn = PTHREAD_COND_INITIALIZER};
    pthread_t threads[MOST_THREADS];
    size_t wanted = thread_count(work), started = 0;
    sigset_t all, old;
    sigfillset(&all); /* the handlers that tidy up at a signal expect the main thread */
    pthread_sigmask(SIG_SETMASK, &all, &old);
    while (started + 1 < wanted && pthread_create(&threads[started], NULL, serve, &crew) == 0)
        started++;
    pthread_sigmask(SIG_SETMASK, &old, NULL);
    serve(&crew);
    while (started)
        pthread_join(threads[--started], NULL);
    pthread_cond_destroy(&crew.turn);
    pthread_mutex_destroy(&crew.lock);
}
