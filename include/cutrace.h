/* cutrace: optional marks for traced programs, in C or C++.
 *
 * There is nothing to link but -ldl, and that only before glibc 2.34. Without libcutrace.so
 * preloaded each call does nothing. Any thread may call them. */
#ifndef CUTRACE_H
#define CUTRACE_H

#include <dlfcn.h>
#include <errno.h>

#define CUTRACE_VERSION "0.1.0"

/* What libcutrace.so exports as `void cutrace_mark(int mark, const char *name)`. */
enum cutrace_mark_kind {
    CUTRACE_MARK_STEP = 1,
    CUTRACE_MARK_RANGE_PUSH = 2,
    CUTRACE_MARK_RANGE_POP = 3,
    CUTRACE_MARK_DUMP = 4
};

static inline void cutrace_send(enum cutrace_mark_kind mark, const char *name)
{
    typedef void mark_function(int, const char *);
    static void *recorder;
    static int looked;
    if (!__atomic_load_n(&looked, __ATOMIC_ACQUIRE)) {
        int saved_errno = errno;
        void *found = dlsym((void *)0 /* RTLD_DEFAULT */, "cutrace_mark");
        if (!found)
            (void)dlerror();
        __atomic_store_n(&recorder, found, __ATOMIC_RELAXED);
        __atomic_store_n(&looked, 1, __ATOMIC_RELEASE);
        errno = saved_errno;
    }
    mark_function *send =
        __extension__(mark_function *) __atomic_load_n(&recorder, __ATOMIC_RELAXED);
    if (send)
        send((int)mark, name);
}

/* Begins the next step. The first call begins step 1. */
static inline void cutrace_step(void)
{
    cutrace_send(CUTRACE_MARK_STEP, "");
}

/* Opens a named range on this thread. Ranges nest, and `name` is copied. */
static inline void cutrace_range_push(const char *name)
{
    cutrace_send(CUTRACE_MARK_RANGE_PUSH, name);
}

static inline void cutrace_range_pop(void)
{
    cutrace_send(CUTRACE_MARK_RANGE_POP, "");
}

/* Saves a report of what is alive now beside the trace, waiting at most two seconds. On a thread
 * that holds Python's GIL, it first takes up to three more to find what holds PyTorch's tensors. */
static inline void cutrace_dump(void)
{
    cutrace_send(CUTRACE_MARK_DUMP, "");
}

#endif
