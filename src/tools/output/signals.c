/* Cleaning up however the CLI ends. */
#include "tools/output/print.h"

#include "base/memory.h"

#include <signal.h>

static void (*volatile cleanups[4])(void);

static void clean_up(void)
{
    for (size_t i = 0; i < COUNT_OF(cleanups) && cleanups[i]; i++)
        cleanups[i]();
}

static void end_by(int number)
{
    clean_up();
    signal(number, SIG_DFL);
    raise(number);
}

static bool ends_by_default(int number)
{
    static const int harmless[] = {SIGCHLD, SIGCONT, SIGTSTP, SIGTTIN, SIGTTOU, SIGURG, SIGWINCH};
    for (size_t i = 0; i < COUNT_OF(harmless); i++)
        if (number == harmless[i])
            return false;
    return true;
}

static void catch_endings(void)
{
    struct sigaction action = {.sa_handler = end_by}, old;
    sigfillset(&action.sa_mask);
    /* One that is ignored, as under nohup, or that a sanitizer handles, stays so. */
    for (int number = 1; number <= SIGRTMAX; number++)
        if (ends_by_default(number) && sigaction(number, NULL, &old) == 0 &&
            old.sa_handler == SIG_DFL)
            sigaction(number, &action, NULL);
    atexit(clean_up);
}

void signals_on_ending(void (*cleanup)(void))
{
    if (!cleanups[0])
        catch_endings();
    size_t at = 0;
    while (at < COUNT_OF(cleanups) && cleanups[at] && cleanups[at] != cleanup)
        at++;
    ASSERT(at < COUNT_OF(cleanups));
    cleanups[at] = cleanup;
}

void signals_add_unless_ignored(sigset_t *signals, int number)
{
    struct sigaction action;
    if (sigaction(number, NULL, &action) == 0 && action.sa_handler != SIG_IGN)
        sigaddset(signals, number);
}

void signals_add_stopping(sigset_t *signals)
{
    static const int stopping[] = {SIGINT, SIGTERM, SIGHUP, SIGQUIT};
    for (size_t i = 0; i < COUNT_OF(stopping); i++)
        signals_add_unless_ignored(signals, stopping[i]);
}
