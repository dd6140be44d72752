/* The recorder's only way to stderr. It bypasses stdio, whose locks are the job's. A write there
 * can block for good, so text waits in a fixed buffer for a thread that does nothing else. */
#pragma once

#include "base/bytes.h"

#include <stdatomic.h>

bool say_start(void);

/* One line behind "cutrace: ", with unprintable characters spelled out. */
__attribute__((format(printf, 1, 2))) void say(const char *format, ...);
/* Text that is printable already; dropped if the buffer is full. Safe in a signal handler. */
void say_text(const void *text, size_t size);
/* Waits until all so far is printed, unless stderr does not take it. Safe in a signal handler. */
void say_flush(void);

#define say_once(...)                      \
    do {                                   \
        static _Atomic bool said;          \
        if (!atomic_exchange(&said, true)) \
            say(__VA_ARGS__);              \
    } while (0)
