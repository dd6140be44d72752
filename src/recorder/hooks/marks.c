/* The one function that cutrace.h and the Python module call. */
#include "cutrace.h"
#include "recorder/loader/mode.h"
#include "recorder/hooks/call.h"
#include "recorder/record/marks.h"
#include "recorder/record/reporter.h"
#include "recorder/shared/state.h"

#include <errno.h>

/* A mark from a newer header is ignored. */
EXPORTED void cutrace_mark(int mark, const char *name)
{
    if (library_mode() != MODE_RECORDER || this_thread.busy)
        return;
    int job_errno = errno;
    this_thread.busy = true;
    if (mark == CUTRACE_MARK_STEP)
        annotate_step();
    else if (mark == CUTRACE_MARK_RANGE_PUSH)
        annotate_push(name);
    else if (mark == CUTRACE_MARK_RANGE_POP)
        annotate_pop();
    else if (mark == CUTRACE_MARK_DUMP && recorder_is_active())
        dump_now();
    this_thread.busy = false;
    errno = job_errno;
}
