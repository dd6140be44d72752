#include "recorder/capture/proc_file.h"

#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <unistd.h>

enum { READ_SIZE = 16384, PADDING = 2 };

void proc_file_read(uint64_t pid, const char *name, struct buffer *out)
{
    char path[64];
    snprintf(path, sizeof path, "/proc/%" PRIu64 "/%s", pid, name);
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    out->count = 0;
    for (ssize_t size = 1; size > 0; out->count += size > 0 ? (size_t)size : 0) {
        vec_reserve(out, out->count + READ_SIZE);
        size = read(fd, out->items + out->count, READ_SIZE);
    }
    memset(out->items + out->count, 0, PADDING);
    if (fd >= 0)
        close(fd);
}

/* An older glibc's realpath takes 4 KiB of the job's stack for each link. */
char *proc_program(void)
{
    char *path = memory_zeroed(PATH_MAX + 1);
    if (readlink("/proc/self/exe", path, PATH_MAX) > 0 && access(path, F_OK) == 0)
        return path;
    free(path);
    return NULL;
}
