/* The recorder's only way to stderr. It bypasses stdio, whose locks are the job's. A write there
 * can block for good, so text waits in a fixed buffer for a thread that does nothing else. */
#pragma once

#include "base/bytes.h"

#include <stdatomic.h>

bool say_start(void);

/* One line behind "cutrace: ", with unprintable characters spelled out. */
__attribute__((format(printf, 1, 2))) void say(const char *format, ...);
/* The same by say_afresh, for news of a failure. */
__attribute__((format(printf, 1, 2))) void say_of_failure(const char *format, ...);
/* Text that is printable already; dropped if the buffer is full. Safe in a signal handler. */
void say_text(const void *text, size_t size);
/* The same, but on a line of its own even after a progress bar. */
void say_afresh(const void *text, size_t size);
/* As say_afresh, unless stderr is known to end with the text's last line already. */
void say_again(const void *text, size_t size);
/* Waits until all so far is printed, unless stderr does not take it. Safe in a signal handler. */
void say_flush(void);

/* A notebook's cell may not show what is written to stderr. While text is held, it waits for
 * say_take instead. A forked child holds nothing. Safe in a signal handler. */
void say_hold(bool holds);
/* Moves held text to `text`, and returns its size. */
size_t say_take(char *text, size_t capacity);

#define SAY_FIRST_TIME(call)               \
    do {                                   \
        static _Atomic bool said;          \
        if (!atomic_exchange(&said, true)) \
            (call);                        \
    } while (0)

#define say_once(...) SAY_FIRST_TIME(say(__VA_ARGS__))
/* The same for a string literal, which needs no memory and so no recorder_guard. */
#define say_literal_once(line) \
    SAY_FIRST_TIME(say_text("cutrace: " line "\n", strlen("cutrace: " line "\n")))
