/* A CUDA program to build with a sanitizer. From `leak` on, each scenario has a fault. */
#include "../c/safety.h"

#include <sys/wait.h>

/* Each takes the place of any such function in a preload. */
const char *__asan_default_options(void)
{
    return "exitcode=42";
}

const char *__tsan_default_suppressions(void)
{
    return "race:known_race\n";
}

OWN_FRAME static void *churn(void *unused)
{
    for (unsigned i = 0; i < 200; i++)
        release(allocate_by_path(1 + i, i, 5));
    allocate(1000);
    return unused;
}

static void run_threads(void *(*run)(void *))
{
    pthread_t threads[] = {start_thread(run, 0), start_thread(run, 0), start_thread(run, 0)};
    for (size_t i = 0; i < COUNT_OF(threads); i++)
        pthread_join(threads[i], NULL);
}

static void alone(void)
{
    void *block = NULL;
    churn(NULL);
    MUST(cudaMalloc(&block, (size_t)1 << 40) == 2);
}

static void threads(void)
{
    run_threads(churn);
    alone();
}

/* The child looks for leaks with none of its parent's other threads. */
static void forks(void)
{
    int status = -1;
    alone();
    if (!fork())
        exit(0);
    MUST(wait(&status) > 0 && status == 0);
}

static void *volatile pointer;

static void *lose_block(void *unused)
{
    pointer = malloc(12345);
    pointer = NULL;
    return unused;
}

static void leak(void)
{
    alone();
    pthread_join(start_thread(lose_block, 0), NULL);
}

static void overflow(void)
{
    alone();
    pointer = calloc(8, 1);
    ((volatile char *)pointer)[8] = 1;
}

static void uninitialized(void)
{
    alone();
    pointer = malloc(8);
    if (*(volatile char *)pointer) /* NOLINT */
        puts("");
}

static volatile long shared[2];
static _Atomic int turn;

/* Relaxed, so that the turns order nothing for TSan. */
static void take_turn(int wanted)
{
    while (atomic_load_explicit(&turn, memory_order_relaxed) < wanted)
        usleep(100);
}

OWN_FRAME static void known_race(void)
{
    shared[0] = 1;
}

OWN_FRAME static void new_race(void)
{
    shared[1] = 1;
}

static void *race_in_turn(void *number)
{
    allocate(10);
    atomic_fetch_add_explicit(&turn, 1, memory_order_relaxed);
    take_turn(2 + (int)(uintptr_t)number);
    known_race();
    new_race();
    atomic_fetch_add_explicit(&turn, 1, memory_order_relaxed);
    return NULL;
}

static void race(void)
{
    pthread_t first = start_thread(race_in_turn, 0), second = start_thread(race_in_turn, 1);
    pthread_join(first, NULL);
    pthread_join(second, NULL);
}

SCENARIOS({"alone", alone}, {"threads", threads}, {"forks", forks}, {"leak", leak},
          {"overflow", overflow}, {"uninitialized", uninitialized}, {"race", race})
