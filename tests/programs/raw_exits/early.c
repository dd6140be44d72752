/* The loader calls this library's resolver before it has relocated the preloads. */
#include <dlfcn.h>
#include <link.h>
#include <signal.h>
#include <sys/syscall.h>
#include <unistd.h>

static void leave_by_libc(int status)
{
    _exit(status);
}

static int stop_at_first(struct dl_phdr_info *info, size_t size, void *unused)
{
    (void)info, (void)size, (void)unused;
    return 7;
}

__attribute__((used)) static void (*choose(void))(int)
{
    pid_t own = (pid_t)syscall(SYS_getpid);
    if (own <= 0 || syscall(SYS_close, -1) != -1 || dl_iterate_phdr(stop_at_first, NULL) != 7 ||
        kill(own, 0) || raise(0) || !dlsym(RTLD_DEFAULT, "malloc"))
        _exit(1);
    return leave_by_libc;
}

static void chosen(int status) __attribute__((ifunc("choose")));

void leave(int status);

void leave(int status)
{
    chosen(status);
}
