#include "cli/cli.h"
#include "tools/output/suggest.h"

#include <errno.h>
#include <stdio.h>
#include <time.h>
#include <unistd.h>

enum { EXIT_NOT_EXECUTABLE = 126, EXIT_NOT_FOUND = 127 };

/* Every process of the job writes to one folder, wherever it starts. */
static void fix_folder(void)
{
    char *here = getcwd(NULL, 0), *folder = trace_folder_setting(here);
    setenv("CUTRACE_DIR", folder, 1);
    free(folder);
    free(here);
}

static void name_job(void)
{
    /* With one cutrace run for each rank or node, the launcher's name is what they share. */
    static const char *const launcher_marks[] = {"RANK", "OMPI_COMM_WORLD_RANK", "PMI_RANK",
                                                 "SLURM_STEP_ID", "CUTRACE_JOB"};
    for (size_t i = 0; i < COUNT_OF(launcher_marks); i++) {
        const char *mark = getenv(launcher_marks[i]);
        if (mark && *mark)
            return;
    }
    char name[64];
    time_t now = time(NULL);
    size_t length = strftime(name, sizeof name, "run-%Y%m%d-%H%M%S", localtime(&now));
    snprintf(name + length, sizeof name - length, "-%d", getpid());
    setenv("CUTRACE_JOB", name, 1);
}

static void suggest_part(struct buffer *problem)
{
    char word[32] = "";
    sscanf(buffer_string(problem), "CUTRACE_OFF: \"%31[^\"]", word);
    struct suggestion near = {.typed = word};
    for (size_t i = 0; i < PARTS; i++)
        suggestion_consider(&near, part_names[i]);
    if (near.best)
        buffer_printf(problem, "; did you mean %s?", near.best);
}

static int check_settings(void)
{
    struct buffer problem = {0};
    trace_size_setting(&problem);
    if (!problem.count)
        parts_off_setting(&problem);
    suggest_part(&problem);
    int status = problem.count ? cli_error("%s", buffer_string(&problem)) : EXIT_DONE;
    vec_free(&problem);
    return status;
}

static int run(int argc, char **argv)
{
    static const char *const variables[] = {"CUTRACE_DIR", "CUTRACE_SIZE", "CUTRACE_OFF",
                                            "CUTRACE_JOB"};
    static const struct option options[] = {
        {"dir", required_argument, NULL, OPTION_OWN},
        {"size", required_argument, NULL, OPTION_OWN + 1},
        {"off", required_argument, NULL, OPTION_OWN + 2},
        {"job", required_argument, NULL, OPTION_OWN + 3},
        {"help", no_argument, NULL, 'h'},
        {0},
    };
    for (int option; (option = cli_next_option(&run_command, argc, argv, "+:h", options)) != -1;)
        setenv(variables[option - OPTION_OWN], optarg, 1);
    if (optind == argc)
        return cli_error("run needs a command, as in: cutrace run -- python train.py");
    if (check_settings() != EXIT_DONE || cli_preload() != EXIT_DONE)
        return EXIT_BAD_INPUT;
    fix_folder();
    name_job();
    execvp(argv[optind], argv + optind);
    int error = errno;
    cli_error("cannot run %s: %s", argv[optind], strerror(error));
    return error == ENOENT ? EXIT_NOT_FOUND : EXIT_NOT_EXECUTABLE;
}

const struct command run_command = {
    "run",
    "run a command with the recorder preloaded",
    "usage: cutrace run [options] -- COMMAND...\n"
    "\n"
    "Becomes COMMAND, so its signals and exit status are its own.\n"
    "\n"
    "  --dir FOLDER   where traces and reports go (CUTRACE_DIR; ./cutrace-out)\n"
    "  --size SIZE    the most that one trace may take (CUTRACE_SIZE; 64M)\n"
    "  --off PARTS    any of driver,tensor,native,python,nvml (CUTRACE_OFF)\n"
    "  --job NAME     the name that groups processes into a job (CUTRACE_JOB)\n"
    "\n"
    "example: cutrace run -- accelerate launch train.py\n",
    run,
};
