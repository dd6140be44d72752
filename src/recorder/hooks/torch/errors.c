/* The moment when PyTorch's OOM reaches Python, which is when its holders are sought. The
 * allocator's lock is released by then, the thread has the GIL, and every frame still has its
 * variables. PyTorch asks there whether the exception's message is to have a C++ stack trace. */
#include "recorder/hooks/call.h"
#include "recorder/hooks/torch/shapes.h"
#include "recorder/record/oom_report.h"
#include "recorder/record/walks.h"
#include "recorder/shared/state.h"

#include <errno.h>

#define WANTS_STACK_TRACES "_ZN5torch27get_cpp_stacktraces_enabledEv"
#define OOM_CLASS "N3c1016OutOfMemoryErrorE"

struct type_information {
    const void *table;
    const char *name;
};

static bool is_handling_oom(const void *caller)
{
    const struct type_information *(*current)(void) =
        function_seen_from("__cxa_current_exception_type", caller);
    const struct type_information *type = current ? current() : NULL;
    return type && strcmp(type->name, OOM_CLASS) == 0;
}

EXPORTED bool wants_stack_traces(void) __asm__(WANTS_STACK_TRACES);

bool wants_stack_traces(void)
{
    const void *caller = __builtin_return_address(0);
    int job_errno = errno;
    bool was_busy = this_thread.busy;
    this_thread.busy = true;
    coming_tensor.label = 0; /* whatever was about to allocate has failed */
    bool (*real)(void) = function_seen_from(WANTS_STACK_TRACES, caller);
    if (!was_busy && walks_is_due_here() && is_handling_oom(caller))
        oom_reached_python();
    this_thread.busy = was_busy;
    errno = job_errno;
    return real && real();
}
