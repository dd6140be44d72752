/* Threads that share blocks, are short of stack, or end in the middle of things; and libraries
 * that come and go. */
#include "safety_tensors.h"

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>

enum { THREADS = 64, ROUNDS = 500 };

static void *_Atomic shared[256];
static pthread_barrier_t everyone;

static void *trade_blocks(void *number)
{
    unsigned seed = (unsigned)(uintptr_t)number;
    pthread_barrier_wait(&everyone);
    for (size_t round = 0; round < ROUNDS; round++) {
        /* A slot's size is fixed, so the total does not depend on who came last. */
        size_t slot = round < COUNT_OF(shared) ? round : rand_r(&seed) % COUNT_OF(shared);
        errno = EDOM;
        void *block = allocate_by_path(1000 + slot, rand_r(&seed), 4);
        block = atomic_exchange(&shared[slot], block);
        if (block)
            release(block);
        MUST(errno == EDOM);
    }
    return NULL;
}

static void run_together(void *(*work)(void *))
{
    pthread_t threads[THREADS];
    pthread_barrier_init(&everyone, NULL, THREADS);
    for (size_t i = 0; i < THREADS; i++)
        threads[i] = start_thread(work, i);
    for (size_t i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);
}

static void many_threads(void)
{
    run_together(trade_blocks);
}

/* Relaxed, so that nothing orders the two threads in a race detector's eyes. */
static void *open_a_file(void *opened)
{
    MUST(open("/dev/null", O_RDONLY) >= 0);
    atomic_store_explicit((_Atomic bool *)opened, true, memory_order_relaxed);
    return NULL;
}

static void file_of_another_thread(void)
{
    _Atomic bool opened = false;
    pthread_t thread = start_thread(open_a_file, (uintptr_t)&opened);
    while (!atomic_load_explicit(&opened, memory_order_relaxed))
        sched_yield();
    allocate(1000);
    pthread_join(thread, NULL);
}

/* A caching allocator for each of two GPUs, which reports under its lock as PyTorch's does. */
enum { SLOTS = 256, SLOT_BYTES = SLOTS * 512, SEGMENT_BYTES = SLOTS * SLOT_BYTES };

static struct cache {
    pthread_mutex_t lock;
    uint64_t segment, allocated;
    bool taken[SLOTS];
} caches[2] = {{.lock = PTHREAD_MUTEX_INITIALIZER}, {.lock = PTHREAD_MUTEX_INITIALIZER}};

static void report_slot(size_t gpu, size_t slot, int sign)
{
    int64_t size = sign * (int64_t)(512 * (1 + slot));
    caches[gpu].allocated += (uint64_t)size;
    report(caches[gpu].segment + slot * SLOT_BYTES, size, caches[gpu].allocated, SEGMENT_BYTES,
           (uint16_t)(1 | gpu << 8));
}

OWN_FRAME static void *trade_tensors(void *number)
{
    unsigned seed = (unsigned)(uintptr_t)number;
    size_t gpu = seed % COUNT_OF(caches);
    pthread_barrier_wait(&everyone);
    for (size_t round = 0; round < ROUNDS; round++) {
        size_t slot = round < SLOTS ? round : (size_t)rand_r(&seed) % SLOTS;
        pthread_mutex_lock(&caches[gpu].lock);
        errno = EDOM;
        if (caches[gpu].taken[slot])
            report_slot(gpu, slot, -1);
        report_slot(gpu, slot, 1);
        MUST(errno == EDOM);
        caches[gpu].taken[slot] = true;
        pthread_mutex_unlock(&caches[gpu].lock);
    }
    return NULL;
}

static void many_tensor_threads(void)
{
    load_reporter();
    for (size_t gpu = 0; gpu < COUNT_OF(caches); gpu++) {
        MUST(cudaSetDevice((int)gpu) == 0);
        caches[gpu].segment = (uintptr_t)allocate(SEGMENT_BYTES);
    }
    run_together(trade_tensors);
}

OWN_FRAME static void *allocate_and_fail(void *unused)
{
    void *block;
    allocate(1000);
    printf("%d\n", cudaMalloc(&block, (size_t)1 << 40));
    return unused;
}

/* The recorder starts, unwinds and reports on the smallest stack that there is. */
static void *run_on_small_stack(void *(*work)(void *), void *argument)
{
    pthread_attr_t small;
    pthread_attr_init(&small);
    MUST(cudaFree(NULL) == 0);
    MUST(pthread_attr_setstacksize(&small, PTHREAD_STACK_MIN) == 0);
#if __GLIBC_PREREQ(2, 18)
    MUST(pthread_setattr_default_np(&small) == 0);
#endif
    pthread_t thread;
    void *result;
    MUST(pthread_create(&thread, &small, work, argument) == 0);
    pthread_join(thread, &result);
    return result;
}

static void small_stacks(void)
{
    run_on_small_stack(allocate_and_fail, NULL);
}

/* With a cancellation pending, any cancellation point inside a hook would act on it. */
static void *allocate_while_cancelled(void *calls_returned)
{
    void *block;
    pthread_cancel(pthread_self());
    release(allocate(500));
    allocate(1000);
    MUST(cudaMalloc(&block, (size_t)1 << 40) != 0);
    ++*(int *)calls_returned;
    pthread_testcancel();
    return NULL;
}

static void *churn_until_cancelled(void *unused)
{
    for (unsigned path = 0;; path++) {
        release(allocate_by_path(512, path, 8));
        pthread_testcancel();
    }
    return unused;
}

static void cancellation(void)
{
    int calls_returned = 0;
    void *result;
    for (int i = 0; i < 8; i++) {
        pthread_join(start_thread(allocate_while_cancelled, (uintptr_t)&calls_returned), &result);
        MUST(result == PTHREAD_CANCELED);
        pthread_t thread = start_thread(churn_until_cancelled, 0);
        release(allocate(512));
        pthread_cancel(thread);
        pthread_join(thread, NULL);
    }
    printf("%d returned\n", calls_returned);
}

/* Enough of them to fill a small queue, and so to wait for it. */
OWN_FRAME static void *make_tensors_while_cancelled(void *made)
{
    pthread_cancel(pthread_self());
    void *segment = allocate(LONE_BYTES);
    for (int i = 0; i < 20000; i++) {
        if (i)
            report_lone_tensor(segment, -1);
        report_lone_tensor(segment, 1);
        ++*(int *)made;
    }
    pthread_testcancel();
    return NULL;
}

static void cancelled_tensors(void)
{
    int made = 0;
    load_reporter();
    MUST(run_on_small_stack(make_tensors_while_cancelled, &made) == PTHREAD_CANCELED);
    printf("%d made\n", made);
}

static pthread_key_t key;

/* Asks to be called again, so that it also runs after the recorder's own destructor. */
OWN_FRAME static void in_thread_destructor(void *rounds)
{
    allocate(10);
    pthread_setspecific(key, (char *)rounds - 1);
}

static void *end_with_destructors(void *unused)
{
    release(allocate(512));
    pthread_setspecific(key, (void *)2);
    return unused;
}

OWN_FRAME static void in_exit_handler(void)
{
    allocate(200);
    print_ledger();
}

static void *load(const char *library)
{
    void *handle = dlopen(library, RTLD_NOW);
    MUST(handle);
    return handle;
}

static void destructors(void)
{
    atexit(in_exit_handler);
    release(allocate(512));
    pthread_key_create(&key, in_thread_destructor);
    pthread_join(start_thread(end_with_destructors, 0), NULL);
    load("libsafety_first.so");
}

/* The two libraries differ only in their names, and take turns at one address. */
static void unloading(void)
{
    static const char *const names[] = {"libsafety_first.so", "libsafety_other.so"};
    for (volatile size_t i = 0; i < 20; i++) {
        void *library = load(names[i % 2]);
        ((void (*)(size_t))dlsym(library, "plugin_allocate"))(i % 2 ? 7000 : 3000);
        MUST(dlclose(library) == 0);
    }
}

/* As under Python, the C++ runtime arrives after the preload and after the first allocation. */
static void exceptions(void)
{
    release(allocate(512));
    ((void (*)(void))dlsym(load("libsafety_exceptions.so"), "throw_and_exit"))();
}

SCENARIOS({"many", many_threads}, {"tensors", many_tensor_threads}, {"small-stacks", small_stacks},
          {"cancellation", cancellation}, {"cancelled-tensors", cancelled_tensors},
          {"destructors", destructors}, {"unloading", unloading}, {"exceptions", exceptions},
          {"other-file", file_of_another_thread})
