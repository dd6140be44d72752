/* What the Python module calls beside the marks. Nothing else may rely on these. */
#include "recorder/hooks/call.h"
#include "recorder/hooks/late_start.h"
#include "recorder/record/lifecycle.h"
#include "recorder/record/oom_report.h"
#include "recorder/shared/printer.h"
#include "recorder/shared/state.h"
#include "recorder/writer/store.h"

EXPORTED int cutrace_python_start(void)
{
    return late_start();
}

static void copy_folder(void *folder)
{
    *(char **)folder = recorder_folder_setting();
}

/* The absolute folder for traces, which lasts until the next call; NULL for lack of memory. */
EXPORTED const char *cutrace_python_folder(void)
{
    static char *folder;
    free(folder);
    folder = NULL;
    recorder_guard(copy_folder, &folder);
    return folder;
}

/* Brings the trace up to date, and gives its path; NULL if this process has none. */
EXPORTED const char *cutrace_python_trace(void)
{
    if (!recorder_has_queue())
        return NULL;
    if (recorder_is_active())
        trace_update_now();
    return store_trace_path();
}

/* From now on the recorder's lines wait for cutrace_python_take_lines. */
EXPORTED void cutrace_python_hold_lines(bool holds)
{
    say_hold(holds);
}

EXPORTED void cutrace_python_end_cell(bool has_failed)
{
    if (recorder_has_queue() && recorder_is_active())
        oom_end_cell(has_failed);
}

EXPORTED size_t cutrace_python_take_lines(char *text, size_t capacity)
{
    return say_take(text, capacity);
}
