#include "recorder/shared/printer.h"

#include "base/host.h"
#include "base/wakeup.h"
#include "recorder/shared/state.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <sys/stat.h>

/* How long one write may take before nobody waits for it any more. */
#define WRITE_WAIT_IF_FULL MILLISECONDS(100)
#define WRITE_WAIT MILLISECONDS(1000)

enum { OPEN_FILE_GET_LOCK = 36 }; /* F_OFD_GETLK, which older headers lack */

/* Bytes that no printable text has. What they stand for is decided just before the write. */
enum { MARK_AFRESH = 1, MARK_AGAIN = 2 };

static uint8_t unprinted[256 * KIB];

static struct {
    pthread_mutex_t lock;
    _Atomic uint64_t said, printed; /* bytes */
    _Atomic uint64_t busy_since;    /* 0 between writes */
    _Atomic uint64_t again_end;     /* of the text after the last MARK_AGAIN */
    _Atomic bool has_thread;
    _Atomic pid_t held_in;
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

/* Closing any descriptor of a file would release the record locks that the job has on it. */
static bool stderr_may_be_locked(void)
{
    struct flock lock = {.l_type = F_WRLCK};
    return syscall(SYS_fcntl, STDERR_FILENO, OPEN_FILE_GET_LOCK, &lock) != 0 ||
           lock.l_type != F_UNLCK;
}

/* Fills `tail` with what the next write will follow, with newlines for what lies before the start.
 * Only a regular file can tell: reading a pipe or asking a terminal would take the job's input. */
static bool read_stderr_tail(uint8_t *tail, size_t size)
{
    struct stat status, opened;
    if (fstat(STDERR_FILENO, &status) != 0 || !S_ISREG(status.st_mode))
        return false;
    bool appends = syscall(SYS_fcntl, STDERR_FILENO, F_GETFL) & O_APPEND;
    off_t end = appends ? status.st_size : lseek(STDERR_FILENO, 0, SEEK_CUR);
    memset(tail, '\n', size);
    if (end <= 0 || stderr_may_be_locked())
        return end == 0;
    int fd = open("/proc/self/fd/2", O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
    if (fd < 0)
        return false;
    size_t count = min_u64(size, (uint64_t)end);
    bool is_read = fstat(fd, &opened) == 0 && opened.st_dev == status.st_dev &&
                   opened.st_ino == status.st_ino &&
                   !file_read_at(fd, tail + size - count, count, (uint64_t)end - count);
    close(fd);
    return is_read;
}

static uint8_t *unprinted_at(uint64_t position)
{
    return &unprinted[position % sizeof unprinted];
}

/* Whether `tail` ends as the last line of the text to be said again does. */
static bool is_said_already(const uint8_t *tail, size_t size)
{
    uint64_t end = printer.again_end;
    for (size_t back = 1; back <= size && end - back > printer.printed; back++) {
        if (tail[size - back] != *unprinted_at(end - back))
            return false;
        if (back > 1 && tail[size - back] == '\n')
            break;
    }
    return true;
}

static bool is_mark(uint8_t byte)
{
    return byte == MARK_AFRESH || byte == MARK_AGAIN;
}

/* A newline takes the mark's place, so that it is in one write with the text. */
static void resolve_mark(uint8_t *mark)
{
    uint8_t tail[256];
    if (!read_stderr_tail(tail, sizeof tail) || tail[sizeof tail - 1] != '\n')
        *mark = '\n';
    else if (*mark == MARK_AGAIN && is_said_already(tail, sizeof tail))
        printer.printed = printer.again_end;
    else
        printer.printed++;
}

/* With all signals blocked. A pipe that is ready takes this much at once, and in one piece. */
static void print_some(void)
{
    while (printer.printed != printer.said && is_mark(*unprinted_at(printer.printed)))
        resolve_mark(unprinted_at(printer.printed));
    uint64_t start = printer.printed % sizeof unprinted, size = 0;
    uint64_t most = min_u64(printer.said - printer.printed, sizeof unprinted - start);
    while (size < min_u64(most, PIPE_BUF) && !is_mark(unprinted[start + size]))
        size++;
    if (!size)
        return;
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

static bool is_held(void)
{
    return printer.held_in && printer.held_in == getpid();
}

static void run(void *context UNUSED)
{
    for (;;) {
        wait_until(&printer.work, printer.printed != printer.said && !is_held(), UINT64_MAX);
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

/* `mark` may be 0 for none. */
static void say_marked(uint8_t mark, const void *text, size_t size)
{
    sigset_t saved;
    lock(&saved);
    if (size && size < sizeof unprinted - (printer.said - printer.printed)) {
        uint64_t start = printer.said + !!mark;
        *unprinted_at(printer.said) = mark;
        circular_write(&(struct buffer){unprinted, sizeof unprinted, 0}, start, text, size);
        if (mark == MARK_AGAIN)
            printer.again_end = start + size;
        printer.said = start + size;
    }
    unlock(&saved);
    wake(&printer.work);
}

void say_text(const void *text, size_t size)
{
    say_marked(0, text, size);
}

void say_afresh(const void *text, size_t size)
{
    say_marked(MARK_AFRESH, text, size);
}

void say_again(const void *text, size_t size)
{
    say_marked(MARK_AGAIN, text, size);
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

void say_hold(bool holds)
{
    printer.held_in = holds ? getpid() : 0;
    wake(&printer.work);
}

size_t say_take(char *text, size_t capacity)
{
    sigset_t saved;
    size_t size = 0;
    lock(&saved);
    /* A write that began before the hold has the first of the text. */
    for (; is_held() && !printer.busy_since && printer.printed != printer.said && size < capacity;
         printer.printed++)
        if (!is_mark(*unprinted_at(printer.printed)))
            text[size++] = (char)*unprinted_at(printer.printed);
    unlock(&saved);
    return size;
}

void say_flush(void)
{
    if (is_held())
        return;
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

struct message {
    bool is_afresh;
    char text[768];
};

static void say_message(void *argument)
{
    const struct message *message = argument;
    AUTO_FREE struct buffer line = {0};
    buffer_printf(&line, "cutrace: ");
    buffer_printable(&line, message->text, strlen(message->text));
    buffer_printf(&line, "\n");
    (message->is_afresh ? say_afresh : say_text)(line.items, line.count);
}

__attribute__((format(printf, 2, 0))) static void say_line(bool is_afresh, const char *format,
                                                           va_list arguments)
{
    struct message message = {.is_afresh = is_afresh};
    vsnprintf(message.text, sizeof message.text, format, arguments);
    recorder_guard(say_message, &message);
}

void say(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    say_line(false, format, arguments);
    va_end(arguments);
}

void say_of_failure(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    say_line(true, format, arguments);
    va_end(arguments);
}
