/* Trial runs: the user's command, started at one size under the recorder, and stopped once it has
 * shown enough steps. */
#pragma once

#include "base/memory.h"

/* Stands for the size in the command. */
#define SIZE_PLACEHOLDER "{}"
/* A trial's folder is this and its size. */
#define TRIAL_PREFIX "size-"

enum trial_end {
    TRIAL_DONE,
    TRIAL_RAN_OUT,
    TRIAL_FAILED, /* and a message says how */
};

/* Makes a folder for the trials, and readies this process to run them. Returns the folder, which
 * the caller frees, or says why not and returns NULL. */
char *trials_begin(void);
/* `folder` is the trial's own. `steps` is how many to wait for, or 0. If this process is told to
 * stop, it ends the trial and then dies of that signal. */
enum trial_end trial_run(char *const *words, uint64_t size, const char *folder, uint64_t steps);
/* A job that handles SIGTERM leaves a trace that looks finished, so its folder has a mark. */
bool trial_was_stopped(const char *folder);
