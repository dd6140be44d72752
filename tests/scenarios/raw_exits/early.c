/* The loader calls this library's resolver before it has relocated the preloads. */
#include <sys/syscall.h>
#include <unistd.h>

static void leave_by_libc(int status)
{
    _exit(status);
}

__attribute__((used)) static void (*choose(void))(int)
{
    return syscall(SYS_getpid) > 0 && syscall(SYS_close, -1) == -1 ? leave_by_libc : NULL;
}

static void chosen(int status) __attribute__((ifunc("choose")));

void leave(int status);

void leave(int status)
{
    chosen(status);
}
