/* The C library calls that change what the recorder knows of the process. */
#include "capture/loader.h"
#include "intercept/hooks.h"
#include "record/recorder.h"

#include <sys/syscall.h>
#include <unistd.h>

/* After an unload, remembered addresses may belong to another library. */
EXPORTED int dlclose(void *handle)
{
    return loader_close(handle);
}

static void (*next_exit)(int);

/* Found early, since _exit is called where the loader may not be: in signal handlers and children.
 */
__attribute__((constructor)) static void find_next_exit(void)
{
    next_exit = (void (*)(int))loader_symbol(RTLD_NEXT, "_exit");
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
