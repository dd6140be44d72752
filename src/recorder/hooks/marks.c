/* The one function that cutrace.h and the Python module call. */
#include "cutrace.h"
#include "recorder/capture/mode.h"
#include "recorder/hooks/hooks.h"
#include "recorder/record/annotate.h"
#include "recorder/record/dump.h"
#include "recorder/record/recorder.h"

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
