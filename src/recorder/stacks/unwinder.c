#include "recorder/stacks/unwinder.h"

#include "base/wakeup.h"
#include "recorder/capture/driver.h"
#include "recorder/loader/libraries.h"
#include "recorder/loader/loader.h"
#include "recorder/loader/mode.h"
#include "recorder/stacks/native.h"
#include "recorder/shared/state.h"
#include "recorder/shared/printer.h"
#include "recorder/shared/threads.h"

#include <errno.h>

#define LOAD_WAIT MILLISECONDS(1000)

static struct {
    _Atomic bool tried_early, absent;
    _Atomic pid_t started_in, finished_in; /* a forked child does not have the thread */
    struct wakeup finished;
} unwinder;

static void find_driver(void *found)
{
    *(bool *)found = library_named(DRIVER_LIBRARY) != NULL;
}

void unwinder_load_early(void)
{
    bool has_driver = false;
    if (!unwinder.tried_early && recorder.state == RECORDER_IDLE)
        libraries_try_hold(find_driver, &has_driver);
    if (has_driver && !atomic_exchange(&unwinder.tried_early, true))
        native_load();
}

/* A program that is linked to the driver may never call dlsym. */
__attribute__((constructor)) static void load_at_start(void)
{
    int job_errno = errno;
    if (library_mode() == MODE_RECORDER)
        unwinder_load_early();
    errno = job_errno;
}

static void load(void *unused)
{
    (void)unused;
    libraries_await_list();
    unwinder.absent = !native_load();
    /* If a hook gave up waiting, its stack is remembered without native frames. */
    loader_unloads++;
    unwinder.finished_in = getpid();
    wake(&unwinder.finished);
}

void unwinder_load(void)
{
    if (native_is_loaded())
        return;
    pid_t process = getpid();
    uint64_t deadline = now_ns() + LOAD_WAIT;
    if (loader_lock_is_held_here() && libraries_list_is_free())
        load(NULL);
    else if (atomic_exchange(&unwinder.started_in, process) == process || recorder_spawn(load))
        wait_until(&unwinder.finished, unwinder.finished_in == process, deadline);
}

void unwinder_note_absence(void)
{
    if (native_is_loaded() || !settings_allow(PART_NATIVE))
        return;
    record_trouble(TROUBLE_NO_UNWINDER);
    if (unwinder.absent)
        say("libunwind.so.8 is neither installed nor beside libcutrace.so; no native stacks");
    else
        say("the dynamic loader is busy; no native stacks until libunwind can be loaded");
}
