/* A preload that makes the disk fail. The programs under test use none of these calls themselves.
 *
 * BAD_DISK is "CALL HOW FIRST LAST": from the FIRST to the LAST call of pwrite, openat or mkdirat,
 * HOW is an errno, "hang", "slow", "short", "torn", "emptied" just before, or "fatal", which is
 * SIGKILL halfway. The file "disk-failed" shows that one of them came. BAD_DISK_MIB is the disk's
 * size and its free room. */
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/vfs.h>
#include <unistd.h>

enum { SOUND = 0, SHORT = -1, TORN = -2, FATAL = -3, EMPTIED = -4 };

static int next_fault(const char *function)
{
    static _Atomic long calls;
    const char *setting = getenv("BAD_DISK");
    char call[16], how[16];
    long first, last;
    if (!setting || sscanf(setting, "%15s %15s %ld %ld", call, how, &first, &last) != 4 ||
        strcmp(call, function) != 0)
        return SOUND;
    long number = ++calls;
    if (number < first || number > last)
        return SOUND;
    close(creat("disk-failed", 0600));
    while (strcmp(how, "hang") == 0)
        pause();
    if (strcmp(how, "slow") == 0)
        usleep(2300000); /* longer than a failing thread waits */
    if (strcmp(how, "fatal") == 0)
        return FATAL;
    if (strcmp(how, "emptied") == 0)
        return EMPTIED;
    return strcmp(how, "short") == 0 ? SHORT : strcmp(how, "torn") == 0 ? TORN : atoi(how);
}

ssize_t pwrite(int fd, const void *bytes, size_t size, off_t offset)
{
    int fault = next_fault("pwrite");
    ssize_t written = 0;
    if (fault == EMPTIED)
        fault = ftruncate(fd, 0);
    /* A kill ends a write only between two pages. */
    size_t half = (size + 1) / 2, in_page = (offset + half) % 4096;
    if (fault == FATAL)
        half -= in_page < half ? in_page : half;
    if (fault <= 0)
        written = syscall(SYS_pwrite64, fd, bytes, fault ? half : size, offset);
    if (fault == FATAL)
        syscall(SYS_kill, getpid(), SIGKILL);
    if (fault == SOUND || fault == SHORT)
        return written;
    errno = fault == TORN ? EIO : fault;
    return -1;
}

int openat(int folder, const char *path, int flags, ...)
{
    va_list arguments;
    va_start(arguments, flags);
    int mode = flags & O_CREAT ? va_arg(arguments, int) : 0;
    va_end(arguments);
    int fault = flags & O_CREAT ? next_fault("openat") : SOUND;
    if (!fault)
        return (int)syscall(SYS_openat, folder, path, flags, mode);
    errno = fault;
    return -1;
}

int mkdirat(int folder, const char *path, mode_t mode)
{
    int fault = next_fault("mkdirat");
    if (!fault)
        return (int)syscall(SYS_mkdirat, folder, path, mode);
    errno = fault;
    return -1;
}

int fstatfs(int fd, struct statfs *filesystem)
{
    int result = (int)syscall(SYS_fstatfs, fd, filesystem);
    const char *setting = getenv("BAD_DISK_MIB");
    unsigned long size, room;
    if (setting && sscanf(setting, "%lu %lu", &size, &room) == 2) {
        filesystem->f_frsize = 1 << 20;
        filesystem->f_blocks = size;
        filesystem->f_bavail = room;
    }
    return result;
}
