/* Cleaning up however the CLI ends. */
#pragma once

/* Runs `cleanup` at exit, and before any signal ends the process, which still dies of that signal.
 * It must be safe in a signal handler, and to run twice. Giving one again changes nothing. */
void signals_on_ending(void (*cleanup)(void));
