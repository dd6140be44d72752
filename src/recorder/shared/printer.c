#include "recorder/shared/printer.h"

#include "base/wakeup.h"
#include "recorder/shared/state.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>

/* How long one write may take before nobody waits for it any more. */
#define WRITE_WAIT_IF_FULL MILLISECONDS(100)
#define WRITE_WAIT MILLISECONDS(1000)

static uint8_t unprinted[256 * KIB];

static struct {
    pthread_mutex_t lock;
    _Atomic uint64_t said, printed; /* bytes */
    _Atomic uint64_t busy_since;    /* 0 between writes */
    _Atomic bool has_thread;
    struct wakeup work, done;
} printer = {.lock = PTHREAD_MUTEX_INITIALIZER};

/* With no signals, a handler that speaks cannot find the lock held by its own thread. */
static void lock(sigset_t *saved)
{
    sigset_t all;
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, saved);
    pthread_mutex_lock(&printer.lock);
}

static void unlock(const sigset_t *saved)
{
    pthread_mutex_unlock(&printer.lock);
    pthread_sigmask(SIG_SETMASK, saved, NULL);
}

/* Raw system calls here and below, because their wrappers are cancellation points. */
static bool stderr_is_ready(struct timespec *timeout)
{
    struct pollfd wanted = {STDERR_FILENO, POLLOUT, 0};
    return syscall(SYS_ppoll, &wanted, 1, timeout, NULL, 0) != 0;
}

/* An inherited or redirected stderr survives exec. Anything else is a file that was opened after
 * stderr was closed, and only got its number. */
static bool stderr_is_there(void)
{
    return syscall(SYS_fcntl, STDERR_FILENO, F_GETFD) == 0;
}

/* With all signals blocked. A pipe that is ready takes this much at once, and in one piece. */
static void print_some(void)
{
    uint64_t start = printer.printed % sizeof unprinted;
    uint64_t size = min_u64(printer.said - printer.printed, sizeof unprinted - start);
    size = min_u64(size, PIPE_BUF);
    errno = 0;
    long written =
        stderr_is_there() ? syscall(SYS_write, STDERR_FILENO, unprinted + start, size) : 0;
    int error = errno;
    /* A closed pipe or a file size limit must not kill the job for a write of ours. */
    if (error == EPIPE || error == EFBIG) {
        uint64_t raised = 1u << ((error == EPIPE ? SIGPIPE : SIGXFSZ) - 1);
        syscall(SYS_rt_sigtimedwait, &raised, NULL, &(struct timespec){0}, sizeof raised);
    }
    if (error != EAGAIN && error != EINTR)
        printer.printed += written > 0 ? (uint64_t)written : size;
}

static void run(void *context UNUSED)
{
    for (;;) {
        wait_until(&printer.work, printer.printed != printer.said, UINT64_MAX);
        printer.busy_since = now_ns();
        /* Each wait is short, since the job may put another file in stderr's place. */
        while (stderr_is_there() && !stderr_is_ready(&(struct timespec){.tv_sec = 1}))
            continue;
        print_some();
        printer.busy_since = 0;
        wake(&printer.done);
    }
}

bool say_start(void)
{
    printer.has_thread = recorder_spawn(run);
    return printer.has_thread;
}

void say_text(const void *text, size_t size)
{
    sigset_t saved;
    lock(&saved);
    if (size <= sizeof unprinted - (printer.said - printer.printed)) {
        circular_write(&(struct buffer){unprinted, sizeof unprinted, 0}, printer.said, text, size);
        printer.said += size;
    }
    unlock(&saved);
    wake(&printer.work);
}

/* For the news that the recorder could not start. */
static void print_without_thread(void)
{
    sigset_t saved;
    lock(&saved);
    if (printer.printed != printer.said && stderr_is_ready(&(struct timespec){0}))
        print_some();
    unlock(&saved);
}

static bool is_overdue(void)
{
    uint64_t since = printer.busy_since, taken = since ? now_ns() - since : 0;
    return taken > WRITE_WAIT ||
           (taken > WRITE_WAIT_IF_FULL && !stderr_is_ready(&(struct timespec){0}));
}

void say_flush(void)
{
    if (!printer.has_thread) {
        print_without_thread();
        return;
    }
    uint64_t said = printer.said, deadline = now_ns() + WRITE_WAIT;
    while (printer.printed < said && now_ns() < deadline && !is_overdue()) {
        uint64_t next_look = now_ns() + MILLISECONDS(10);
        wait_until(&printer.done, printer.printed >= said, next_look);
    }
}

static void say_line(void *message)
{
    AUTO_FREE struct buffer line = {0};
    buffer_printf(&line, "cutrace: ");
    buffer_printable(&line, message, strlen(message));
    buffer_printf(&line, "\n");
    say_text(line.items, line.count);
}

void say(const char *format, ...)
{
    char message[768];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    recorder_guard(say_line, message);
}
