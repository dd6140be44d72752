#include "tools/output/terminal.h"

#include <errno.h>
#include <sys/ioctl.h>
#include <unistd.h>

static size_t dimension(const char *variable, size_t measured, size_t usual)
{
    const char *text = getenv(variable);
    long given = text ? strtol(text, NULL, 10) : 0;
    if (given > 0)
        return min_u64((uint64_t)given, UINT16_MAX);
    return measured ? measured : usual;
}

struct terminal_size terminal_size(int fd)
{
    struct winsize window = {0};
    ioctl(fd, TIOCGWINSZ, &window);
    return (struct terminal_size){dimension("COLUMNS", window.ws_col, 80),
                                  dimension("LINES", window.ws_row, 24)};
}

bool terminal_takes_escapes(int fd)
{
    const char *kind = getenv("TERM");
    return isatty(fd) && kind && *kind && strcmp(kind, "dumb") != 0;
}

bool terminal_takes_colour(int fd)
{
    const char *refusal = getenv("NO_COLOR");
    return terminal_takes_escapes(fd) && !(refusal && *refusal);
}

bool terminal_is_ours(int fd)
{
    pid_t foreground = tcgetpgrp(fd);
    return foreground < 0 || foreground == getpgrp();
}

void terminal_write(int fd, const char *text)
{
    int saved = errno;
    for (size_t left = strlen(text); left;) {
        ssize_t written = write(fd, text, left);
        if (written < 0 && errno != EINTR)
            break;
        text += written > 0 ? written : 0;
        left -= written > 0 ? (size_t)written : 0;
    }
    errno = saved;
}
