#include "recorder/capture/kept_file.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { HIGH_DESCRIPTOR = 700 };

/* The number may be one of the job's, in use on another thread. That is harmless, but in a job
 * built with ThreadSanitizer libc's fstat would report it as a race. */
struct kept_file kept_file_watch(int fd)
{
    struct stat status;
    if (fd < 0 || syscall(SYS_fstat, fd, &status) < 0)
        return (struct kept_file){.fd = -1};
    return (struct kept_file){fd, status.st_mode, status.st_dev, status.st_ino};
}

struct kept_file kept_file_adopt(int fd)
{
    int high = fd < 0 ? -1 : fcntl(fd, F_DUPFD_CLOEXEC, HIGH_DESCRIPTOR);
    if (high >= 0)
        close(fd);
    return kept_file_watch(high >= 0 ? high : fd);
}

bool kept_file_is_intact(const struct kept_file *file)
{
    struct kept_file now = kept_file_watch(file->fd);
    return now.fd >= 0 && now.device == file->device && now.inode == file->inode;
}
