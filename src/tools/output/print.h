/* What a command says on stderr, and how it ends. Whatever prints first erases the progress
 * line. */
#pragma once

#include "base/bytes.h"

#include <signal.h>

enum { EXIT_DONE = 0, EXIT_OVER_LIMIT = 1, EXIT_BAD_INPUT = 2 };

/* Prints one line to stderr, with control characters escaped, and returns EXIT_BAD_INPUT. */
PRINTF(1) int print_error(const char *format, ...);
/* Writes lines that are already printable to stderr, and frees them. */
void print_complaints(struct buffer *lines);

/* The word that someone probably meant to type. */
struct suggestion {
    const char *typed;
    const char *best; /* NULL while nothing is close */
    size_t distance;
};

void suggestion_consider(struct suggestion *suggestion, const char *word);

/* progress.c: "reading traces, 3 of 8 (2 s)" while `done` is 2. `work` is a constant; a `total` of
 * 0 or 1 shows no count. Call it as often as you like. */
void progress_show(const char *work, size_t done, size_t total);
/* Erases the line. Whatever writes to the terminal must call it first, as those above do. */
void progress_end(void);
bool progress_is_active(void);

/* signals.c: runs `cleanup` at exit, and before any signal ends the process, which still dies of
 * that signal. It must be safe in a signal handler, and to run twice. Giving one again changes
 * nothing. */
void signals_on_ending(void (*cleanup)(void));
/* Adds a signal to a set, unless it is ignored, as under nohup. */
void signals_add_unless_ignored(sigset_t *signals, int number);
/* Likewise SIGINT, SIGTERM, SIGHUP and SIGQUIT, by which people stop a command. */
void signals_add_stopping(sigset_t *signals);
