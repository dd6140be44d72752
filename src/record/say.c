#include "record/say.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/syscall.h>
#include <unistd.h>

/* Raw system calls, because their wrappers are cancellation points. */
void say_text(const void *text, size_t size)
{
    /* An inherited or redirected stderr survives exec. Anything else is a file that was opened
     * after stderr was closed, and only got its number. */
    if (syscall(SYS_fcntl, STDERR_FILENO, F_GETFD) != 0)
        return;
    /* A closed pipe or a file size limit must not kill the job for a write of ours. */
    sigset_t fatal, saved;
    sigemptyset(&fatal);
    sigaddset(&fatal, SIGPIPE);
    sigaddset(&fatal, SIGXFSZ);
    pthread_sigmask(SIG_BLOCK, &fatal, &saved);
    for (size_t done = 0; done < size;) {
        long written = syscall(SYS_write, STDERR_FILENO, (const char *)text + done, size - done);
        if (written < 0 && (errno == EPIPE || errno == EFBIG)) {
            syscall(SYS_rt_sigtimedwait, &fatal, NULL, &(struct timespec){0}, _NSIG / 8);
            break;
        }
        if (written == 0 || (written < 0 && errno != EINTR))
            break;
        done += written > 0 ? (size_t)written : 0;
    }
    pthread_sigmask(SIG_SETMASK, &saved, NULL);
}

void say(const char *format, ...)
{
    char message[768];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    struct buffer line = {0};
    buffer_printf(&line, "cutrace: ");
    buffer_printable(&line, message, strlen(message));
    buffer_printf(&line, "\n");
    say_text(line.items, line.count);
    vec_free(&line);
}
