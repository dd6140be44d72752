/* The C library's functions that unload a library or end the process. */
#include "recorder/hooks/call.h"
#include "recorder/loader/link_map.h"
#include "recorder/loader/loader.h"
#include "recorder/record/crash.h"
#include "recorder/record/lifecycle.h"

#include <signal.h>
#include <sys/syscall.h>
#include <unistd.h>

/* After an unload, remembered addresses may belong to another library. */
EXPORTED int dlclose(void *handle)
{
    return loader_close(handle);
}

/* Servers end themselves this way after an error, with events unwritten or a failure still open. */
EXPORTED int kill(pid_t target, int number)
{
    static void *_Atomic known;
    int (*next)(pid_t, int) = libraries_next_once(&known, "kill");
    crash_see_kill(target, number);
    return next(target, number);
}

EXPORTED int killpg(pid_t group, int number)
{
    static void *_Atomic known;
    int (*next)(pid_t, int) = libraries_next_once(&known, "killpg");
    crash_see_kill(-group, number);
    return next(group, number);
}

EXPORTED int raise(int number)
{
    static void *_Atomic known;
    int (*next)(int) = libraries_next_once(&known, "raise");
    crash_see_kill(0, number);
    return next(number);
}

/* Python's multiprocessing ends its children this way; they should not read as killed. */
EXPORTED void _exit(int status)
{
    void (*next)(int) = library_next(libraries_our_place(), "_exit");
    recorder_note_exit(status);
    if (next)
        next(status);
    for (;;)
        syscall(SYS_exit_group, status);
}

EXPORTED void _Exit(int status)
{
    _exit(status);
}
