/* The one function that cutrace.h and the Python module call. */
#include "recorder/record/marks.h"
#include "cutrace.h"
#include "recorder/hooks/call.h"
#include "recorder/loader/mode.h"
#include "recorder/record/oom_report.h"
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
        marks_step();
    else if (mark == CUTRACE_MARK_RANGE_PUSH)
        marks_push(name);
    else if (mark == CUTRACE_MARK_RANGE_POP)
        marks_pop();
    else if (mark == CUTRACE_MARK_DUMP && recorder_is_active())
        dump_now();
    this_thread.busy = false;
    errno = job_errno;
}
