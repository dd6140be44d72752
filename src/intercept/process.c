/* The C library calls that change what the recorder knows of the process. */
#include "capture/loader.h"
#include "intercept/hooks.h"
#include "record/crash.h"
#include "record/recorder.h"

#include <signal.h>
#include <sys/syscall.h>
#include <unistd.h>

/* After an unload, remembered addresses may belong to another library. */
EXPORTED int dlclose(void *handle)
{
    return loader_close(handle);
}

static void (*next_exit)(int);
static int (*next_kill)(pid_t, int), (*next_killpg)(pid_t, int), (*next_raise)(int);

/* Found early, since these are called where the loader may not be: in signal handlers and children.
 */
__attribute__((constructor)) static void find_next_functions(void)
{
    next_exit = (void (*)(int))loader_symbol(RTLD_NEXT, "_exit");
    next_kill = (int (*)(pid_t, int))loader_symbol(RTLD_NEXT, "kill");
    next_killpg = (int (*)(pid_t, int))loader_symbol(RTLD_NEXT, "killpg");
    next_raise = (int (*)(int))loader_symbol(RTLD_NEXT, "raise");
}

/* Servers end themselves this way after an error, with events unwritten or a failure still open. */
EXPORTED int kill(pid_t target, int number)
{
    if (!next_kill) /* another library's constructor has come before ours */
        find_next_functions();
    crash_see_kill(target, number);
    return next_kill(target, number);
}

EXPORTED int killpg(pid_t group, int number)
{
    if (!next_killpg)
        find_next_functions();
    crash_see_kill(-group, number);
    return next_killpg(group, number);
}

EXPORTED int raise(int number)
{
    if (!next_raise)
        find_next_functions();
    crash_see_kill(0, number);
    return next_raise(number);
}

/* Python's multiprocessing ends its children this way; they should not read as killed. */
EXPORTED void _exit(int status)
{
    recorder_note_exit();
    if (next_exit)
        next_exit(status);
    for (;;)
        syscall(SYS_exit_group, status);
}

EXPORTED void _Exit(int status)
{
    _exit(status);
}
