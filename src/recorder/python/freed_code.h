/* Before Python 3.12 a code object has no version number, and a freed one's address is soon reused.
 * So the code type's destructor is wrapped, to count the times that watched code is freed. While
 * that count stands, the address of watched code identifies it.
 *
 * A frame keeps its code alive, so code is watched before it can be freed. It is freed and made
 * only under the GIL, so a thread that runs new code at an old address sees the new count. */
#pragma once

#include "recorder/python/layout.h"

#include <stdatomic.h>

typedef void python_destructor(void *object);

struct freed_code {
    _Atomic uint64_t count;
    python_destructor *_Atomic *_Atomic slot; /* in the code type; NULL before the start */
};

extern struct freed_code freed_code;

/* At most once, and with no need of the GIL. `function` is any of the interpreter's own. */
void freed_code_start(const struct python_layout *layout, const void *code_type,
                      const void *function);
/* For code that a frame of the calling thread runs. */
void freed_code_watch(const void *code);
/* The wrapper, which only Python calls. */
python_destructor freed_code_destroy;

/* A profiler that wraps the destructor too may take ours away, or hide it behind its own. */
static inline bool freed_code_is_counted(void)
{
    python_destructor *_Atomic *slot = freed_code.slot;
    return slot && *slot == freed_code_destroy;
}
