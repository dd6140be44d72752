/* A preload under which Python files can never be opened by the recorder's threads, as on a network
 * filesystem that has hung. It creates the file "hung" when one tries. */
#include <fcntl.h>
#include <stdarg.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

int open(const char *path, int flags, ...)
{
    va_list arguments;
    va_start(arguments, flags);
    int mode = flags & O_CREAT ? va_arg(arguments, int) : 0;
    va_end(arguments);
    char thread[16] = "";
    const char *suffix = strrchr(path, '.');
    prctl(PR_GET_NAME, thread);
    if (suffix && strcmp(suffix, ".py") == 0 && strcmp(thread, "cutrace") == 0) {
        close(creat("hung", 0600));
        for (;;)
            pause();
    }
    return (int)syscall(SYS_openat, AT_FDCWD, path, flags, mode);
}
