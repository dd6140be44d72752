#include "recorder/shared/breakpoints.h"

#include "base/memory.h"
#include "base/wakeup.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>

HOT_DATA struct breakpoints *breakpoints;

void breakpoints_open(void)
{
    const char *path = getenv(BREAKPOINTS_VARIABLE);
    int fd = path ? open(path, O_RDWR | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK) : -1;
    if (fd < 0)
        return;
    struct stat file;
    void *shared = fstat(fd, &file) == 0 && file.st_size == sizeof *breakpoints
                       ? mmap(NULL, sizeof *breakpoints, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0)
                       : MAP_FAILED;
    breakpoints = shared == MAP_FAILED ? NULL : shared;
    close(fd);
}

static bool applies(const struct breakpoint *point, uint32_t stack)
{
    return point->stack == stack && point->pid == (uint32_t)syscall(SYS_getpid) &&
           now_ns() < breakpoints->deadline;
}

NOINLINE void breakpoints_wait(uint32_t stack)
{
    for (size_t i = 0; i < min_u64(breakpoints->count, MAX_BREAKPOINTS); i++) {
        struct breakpoint *point = &breakpoints->items[i];
        if (!applies(point, stack))
            continue;
        int job_errno = errno;
        point->waiting++;
        while (applies(point, stack))
            sleep_until(&(struct wakeup){0}, 0, now_ns() + MILLISECONDS(5));
        point->waiting--;
        errno = job_errno;
    }
}
