/* The recorder's only way to stderr. It bypasses stdio, whose locks are the job's. */
#pragma once

#include "base/bytes.h"

/* One line behind "cutrace: ", with unprintable characters spelled out. */
__attribute__((format(printf, 1, 2))) void say(const char *format, ...);
/* Text that is printable already, in one write. */
void say_text(const void *text, size_t size);

#define say_once(...)            \
    do {                         \
        static _Atomic int said; \
        if (!said++)             \
            say(__VA_ARGS__);    \
    } while (0)
