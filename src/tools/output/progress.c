/* One line on stderr during long work. It appears after half a second, only on a terminal and in
 * the foreground, and a thread keeps its clock going, so one long call needs no callbacks. */
#include "tools/output/print.h"

#include "tools/output/terminal.h"

#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <unistd.h>

#define ERASE_LINE "\r\033[K"

enum { TICK_MS = 100, QUIET_TICKS = 5 };

static struct {
    pthread_mutex_t lock;
    const char *work; /* NULL between pieces of work */
    size_t done, total;
    _Atomic bool on_screen;
    bool started;
} progress = {.lock = PTHREAD_MUTEX_INITIALIZER};

static void erase(void)
{
    if (progress.on_screen)
        terminal_write(STDERR_FILENO, ERASE_LINE);
    progress.on_screen = false;
}

static void draw(size_t seconds)
{
    char count[64] = "", line[200];
    if (progress.total > 1)
        snprintf(count, sizeof count, ", %zu of %zu",
                 (size_t)min_u64(progress.done + 1, progress.total), progress.total);
    snprintf(line, sizeof line, ERASE_LINE "%s%s (%zu s)", progress.work, count, seconds);
    /* A line that wrapped could not be erased. */
    size_t room = strlen(ERASE_LINE) + terminal_size(STDERR_FILENO).columns - 1;
    line[min_u64(room, sizeof line - 1)] = '\0';
    progress.on_screen = true;
    terminal_write(STDERR_FILENO, line);
}

static void *tick(void *unused)
{
    for (size_t ticks = 1;; ticks++) {
        usleep(TICK_MS * 1000);
        pthread_mutex_lock(&progress.lock);
        if (progress.work && ticks >= QUIET_TICKS && terminal_is_ours(STDERR_FILENO))
            draw(ticks * TICK_MS / 1000);
        pthread_mutex_unlock(&progress.lock);
    }
    return unused;
}

static void start(void)
{
    sigset_t all, old;
    pthread_t thread;
    signals_on_ending(erase);
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &old);
    if (pthread_create(&thread, NULL, tick, NULL) == 0)
        pthread_detach(thread);
    pthread_sigmask(SIG_SETMASK, &old, NULL);
}

void progress_show(const char *work, size_t done, size_t total)
{
    pthread_mutex_lock(&progress.lock);
    progress.work = work;
    progress.done = done;
    progress.total = total;
    pthread_mutex_unlock(&progress.lock);
    if (!progress.started && terminal_takes_escapes(STDERR_FILENO))
        start();
    progress.started = true;
}

void progress_end(void)
{
    pthread_mutex_lock(&progress.lock);
    progress.work = NULL;
    erase();
    pthread_mutex_unlock(&progress.lock);
}

bool progress_is_active(void)
{
    return progress.work;
}
