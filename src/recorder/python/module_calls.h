/* The nn.Modules that the calling thread is in, by the `self` of its frames. A frame keeps that
 * alive, so it is read without the GIL. */
#pragma once

#include "recorder/python/stack.h"

enum { MODULE_CALLS = 32 };

struct module_calls {
    size_t count;
    const void *modules[MODULE_CALLS]; /* innermost first; of more, the last is the outermost */
};

struct module_frames {
    bool calls;  /* some frame is a module's __call__ */
    bool builds; /* some frame is a module's __init__ */
};

/* For a stack that is new, since this compares names. Needs the lock for objects.h. */
struct module_frames python_examine_frames(void);
/* For a stack of which that has said `calls`. */
void python_module_calls(struct module_calls *calls);
