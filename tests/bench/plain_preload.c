/* The peer for C programs: unwinds every allocation with unw_backtrace, and writes each event. */
#include <dlfcn.h>
#include <fcntl.h>
#include <stdint.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

#define UNW_LOCAL_ONLY
#include <libunwind.h>

enum { MOST_FRAMES = 256 };

static int (*real_alloc)(uint64_t *, size_t);
static int (*real_free)(uint64_t);
static int file;

__attribute__((constructor)) static void start(void)
{
    real_alloc = (int (*)(uint64_t *, size_t))dlsym(RTLD_NEXT, "cuMemAlloc_v2");
    real_free = (int (*)(uint64_t))dlsym(RTLD_NEXT, "cuMemFree_v2");
    file = open("plain.trace", O_WRONLY | O_CREAT | O_TRUNC | O_APPEND | O_CLOEXEC, 0600);
}

static void write_event(uint64_t address, uint64_t size)
{
    struct {
        struct timespec time;
        uint64_t address, size;
        void *frames[MOST_FRAMES];
    } event;
    event.address = address;
    event.size = size;
    clock_gettime(CLOCK_MONOTONIC, &event.time);
    int count = size ? unw_backtrace(event.frames, MOST_FRAMES) : 0;
    if (write(file, &event, (size_t)((char *)(event.frames + count) - (char *)&event)) < 0)
        abort();
}

int cuMemAlloc_v2(uint64_t *address, size_t size)
{
    int result = real_alloc(address, size);
    write_event(*address, size);
    return result;
}

int cuMemFree_v2(uint64_t address)
{
    write_event(address, 0);
    return real_free(address);
}
