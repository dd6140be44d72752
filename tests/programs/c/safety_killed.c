/* Allocates and frees until a timer kills it, counting in a shared file the calls that returned.
 * It also fails once in so many rounds, unless that is 0; the n-th time for 1 TiB and n bytes.
 * usage: safety_killed FILE MICROSECONDS_TO_LIVE MICROSECONDS_BETWEEN_CALLS driver|tensor ROUNDS */
#include "safety_tensors.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/mman.h>
#include <time.h>

enum { LIVE = 16, TIMES = 4096, GRAIN = 512, GRAINS = 10007, SLOT_BYTES = GRAINS * GRAIN };

struct progress {
    _Atomic uint64_t returned, failures;
    uint64_t nanoseconds[TIMES]; /* when the latest calls returned */
};

static struct progress *progress;
static struct timespec pause_between;

static struct timespec timespec_of(const char *microseconds)
{
    long value = strtol(microseconds, NULL, 10);
    return (struct timespec){value / 1000000, value % 1000000 * 1000};
}

static void count_call(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    progress->nanoseconds[progress->returned % TIMES] = now.tv_sec * 1000000000 + now.tv_nsec;
    progress->returned++;
    if (pause_between.tv_nsec)
        nanosleep(&pause_between, NULL);
}

static uint64_t size_of(uint64_t number)
{
    return GRAIN * (1 + number * number % GRAINS);
}

static void *blocks[LIVE];

static void allocate_block(uint64_t number)
{
    blocks[number % LIVE] = allocate_by_path(size_of(number), (unsigned)number / 64, 6);
}

static void release_block(uint64_t number)
{
    release(blocks[number % LIVE]);
}

static uint64_t segment, allocated;

static void open_segment(void)
{
    load_reporter();
    segment = (uintptr_t)allocate((size_t)LIVE * SLOT_BYTES);
}

static void report_change(uint64_t number, int64_t change)
{
    allocated += (uint64_t)change;
    report(segment + number % LIVE * SLOT_BYTES, change, allocated, (uint64_t)LIVE * SLOT_BYTES, 1);
}

static void allocate_tensor(uint64_t number)
{
    report_change(number, (int64_t)size_of(number));
}

static void release_tensor(uint64_t number)
{
    report_change(number, -(int64_t)size_of(number));
}

static void fail(void)
{
    void *block;
    MUST(cudaMalloc(&block, ((size_t)1 << 40) + progress->failures + 1) == 2);
    progress->failures++;
}

int main(int argc, char **argv)
{
    MUST(argc == 6);
    int fd = open(argv[1], O_RDWR | O_CREAT | O_TRUNC, 0600);
    MUST(ftruncate(fd, sizeof *progress) == 0);
    progress = mmap(NULL, sizeof *progress, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    MUST(progress != MAP_FAILED);
    pause_between = timespec_of(argv[3]);

    timer_t timer;
    struct sigevent death = {.sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGKILL};
    MUST(timer_create(CLOCK_MONOTONIC, &death, &timer) == 0);
    bool tensors = strcmp(argv[4], "tensor") == 0;
    if (tensors)
        open_segment();
    uint64_t rounds_between_failures = strtoull(argv[5], NULL, 10);
    for (uint64_t i = 0;; i++) {
        if (rounds_between_failures && (i + 1) % rounds_between_failures == 0)
            fail();
        if (i >= LIVE) {
            (tensors ? release_tensor : release_block)(i - LIVE);
            count_call();
        }
        (tensors ? allocate_tensor : allocate_block)(i);
        count_call();
        if (!i)
            timer_settime(timer, 0, &(struct itimerspec){.it_value = timespec_of(argv[2])}, NULL);
    }
}
