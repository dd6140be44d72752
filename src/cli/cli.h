/* What the commands share. A command is one file, and one row of the table in main.c. */
#pragma once

#include "tools/output/file.h"
#include "tools/input/job.h"
#include "tools/output/progress.h"
#include "trace/settings.h"

#include <getopt.h>
#include <stdarg.h>

enum { EXIT_DONE = 0, EXIT_OVER_LIMIT = 1, EXIT_BAD_INPUT = 2 };

struct command {
    const char *name, *purpose, *help;
    int (*run)(int argc, char **argv);
};

extern const struct command run_command, report_command, timeline_command, doctor_command;
extern const struct command lib_path_command, export_command;
extern const struct command whatif_command, diff_command, top_command, bundle_command;

/* Prints one printable line to stderr, and returns EXIT_BAD_INPUT. */
__attribute__((format(printf, 1, 2))) int cli_error(const char *format, ...);
/* Formats text that may hold anything, such as a path, and appends it printable. */
__attribute__((format(printf, 2, 0))) void cli_append_printable(struct buffer *out,
                                                                const char *format, va_list values);
/* Writes `text` to stdout, and empties it. On a terminal it is fitted and coloured. */
void cli_print(struct buffer *text);
/* From now on a closed pipe ends the process quietly, even if its parent ignored SIGPIPE. */
void cli_end_with_pipe(void);
/* Flushes stdout. Returns `status`, or an error's if any output was lost. */
int cli_finish(int status);

#define RECORDER_FILE "libcutrace.so"

/* The folder of the recorder that came with this program; the caller frees it. Says why if NULL. */
char *cli_library_folder(void);
/* Puts the recorder first in LD_PRELOAD, for what this process runs. Returns an exit status. */
int cli_preload(void);

/* The next option, or -1. Deals with --help and with mistakes itself, by exiting. */
int cli_next_option(const struct command *command, int argc, char **argv, const char *short_options,
                    const struct option *options);

/* The index of `value` among `choices`, in any letter case. Otherwise it exits, listing them and
 * suggesting the nearest. `option` is as typed: "--format". */
size_t cli_choice(const char *option, const char *value, const char *const *choices, size_t count);
/* The same complaint, for an option that takes more than words: "--at takes `accepted`, not ...".
 */
int cli_bad_value(const char *option, const char *accepted, const char *value,
                  const char *const *choices, size_t count);

/* The options and the PATH that choose traces. */
enum { OPTION_RANK = 256, OPTION_JOB, OPTION_PID, OPTION_OWN };

#define JOB_OPTIONS                                                                               \
    {"rank", required_argument, NULL, OPTION_RANK}, {"job", required_argument, NULL, OPTION_JOB}, \
        {"pid", required_argument, NULL, OPTION_PID},                                             \
    {                                                                                             \
        "help", no_argument, NULL, 'h'                                                            \
    }

#define JOB_OPTIONS_HELP                                                                \
    "  --rank N     only this rank\n"                                                   \
    "  --pid N      only this process, for workers that have no rank\n"                 \
    "  --job NAME   this job in the folder, not the newest\n"                           \
    "\n"                                                                                \
    "PATH is a trace or its .oom.txt, a bundle, a PyTorch snapshot, or a folder, zip\n" \
    "or tar of them. A file may be compressed, and - is standard input. The default\n"  \
    "is $CUTRACE_DIR, or ./cutrace-out.\n"

void cli_job_option(struct job_request *request, int option);
/* "--rank N", or "--pid N" where some process has no rank; a snapshot may have neither. */
const char *cli_member_option(const struct job *job);
/* PATH from what is left of `argv`, or the default. The caller frees it. */
char *cli_job_path(int argc, char **argv);
/* Takes PATH from what is left of `argv`. Says what it cannot read; false if that is everything. */
bool cli_find_job(struct job *job, struct job_request *request, int argc, char **argv);
/* Loads a member's trace, and says so if it cannot. Close it either way. */
bool cli_load(struct trace *trace, const struct member *member, struct history *history);
void cli_warn_of_damage(const struct trace *trace, const struct member *member);
