/* The recorder's only way to stderr. It bypasses stdio, whose locks are the job's. */
#pragma once

#include "base/bytes.h"

#include <stdatomic.h>

/* One line behind "cutrace: ", with unprintable characters spelled out. */
__attribute__((format(printf, 1, 2))) void say(const char *format, ...);
/* Text that is printable already, in one write. */
void say_text(const void *text, size_t size);

#define say_once(...)                      \
    do {                                   \
        static _Atomic bool said;          \
        if (!atomic_exchange(&said, true)) \
            say(__VA_ARGS__);              \
    } while (0)
