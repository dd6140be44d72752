/* Allocates and frees until a timer kills it, counting in a shared file the calls that returned.
 * usage: safety_killed FILE MICROSECONDS_TO_LIVE MICROSECONDS_BETWEEN_CALLS */
#include "safety.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/mman.h>
#include <time.h>

enum { LIVE = 16, TIMES = 4096 };

struct progress {
    _Atomic uint64_t returned;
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

int main(int argc, char **argv)
{
    MUST(argc == 4);
    int fd = open(argv[1], O_RDWR | O_CREAT | O_TRUNC, 0600);
    MUST(ftruncate(fd, sizeof *progress) == 0);
    progress = mmap(NULL, sizeof *progress, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    MUST(progress != MAP_FAILED);
    pause_between = timespec_of(argv[3]);

    timer_t timer;
    struct sigevent death = {.sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGKILL};
    MUST(timer_create(CLOCK_MONOTONIC, &death, &timer) == 0);
    void *blocks[LIVE] = {0};
    for (uint64_t i = 0;; i++) {
        if (i >= LIVE) {
            release(blocks[i % LIVE]);
            count_call();
        }
        blocks[i % LIVE] = allocate_by_path(1 + i * i % 100003, (unsigned)i / 64, 6);
        count_call();
        if (!i)
            timer_settime(timer, 0, &(struct itimerspec){.it_value = timespec_of(argv[2])}, NULL);
    }
}
