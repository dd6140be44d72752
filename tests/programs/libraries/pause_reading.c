/* Stops the process just before its PAUSE_AT_READ-th pread, as a busy machine might. */
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

ssize_t pread(int fd, void *bytes, size_t size, off_t offset)
{
    static _Atomic long reads;
    const char *chosen = getenv("PAUSE_AT_READ");
    if (chosen && ++reads == atol(chosen))
        raise(SIGSTOP);
    return syscall(SYS_pread64, fd, bytes, size, offset);
}
