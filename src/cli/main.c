/* Picks the command that the first argument names, and runs it. */
#include "cli/cli.h"
#include "core/stacks/own_code.h"
#include "cutrace.h"
#include "tools/output/print.h"
#include "tools/symbols/native.h"

#include <errno.h>
#include <getopt.h>
#include <signal.h>
#include <sys/stat.h>
#include <unistd.h>

#define HELP_WORDS "help --help -h"

static const struct command *command_named(const char *name)
{
    for (const struct command *command = commands; name && command->name; command++)
        if (!strcmp(name, command->name))
            return command;
    return NULL;
}

static bool is_program(const char *name)
{
    struct stat file;
    if (starts_with_any(path_leaf(name), "python torchrun accelerate deepspeed"))
        return true;
    return stat(name, &file) == 0 && S_ISREG(file.st_mode) && file.st_mode & S_IXUSR;
}

static int refuse_command(const char *name)
{
    struct stat file;
    struct suggestion near = {.typed = name + strspn(name, "-")};
    for (const struct command *command = commands; command->name; command++)
        suggestion_consider(&near, command->name);
    suggestion_consider(&near, "help");
    suggestion_consider(&near, "version");
    if (near.best)
        return print_error("no command named \"%s\"; did you mean %s?", name, near.best);
    if (is_program(name))
        return print_error("no command named \"%s\"; to record a program, put \"run --\" before it",
                           name);
    if (stat(name, &file) == 0)
        return print_error("no command named \"%s\"; to read traces, put \"report\" before it",
                           name);
    return print_error("no command named \"%s\"; see cutrace --help", name);
}

/* `help --roff` is for scripts/make-manual, and `help --words [COMMAND]` for completion.bash. */
static int help(char **words)
{
    const char *name = *words ? *words : "help";
    if (!strcmp(name, "--roff"))
        help_print_roff();
    else if (!strcmp(name, "--words") && (!words[1] || command_named(words[1])))
        help_print_words(command_named(words[1]));
    else if (command_named(name) || is_among(name, HELP_WORDS " version"))
        help_print(stdout, command_named(name));
    else
        return refuse_command(name);
    return EXIT_DONE;
}

/* From now on a closed pipe ends the process quietly, even if its parent ignored SIGPIPE. */
static void end_with_pipe(void)
{
    sigset_t only_pipe;
    sigemptyset(&only_pipe);
    sigaddset(&only_pipe, SIGPIPE);
    sigprocmask(SIG_UNBLOCK, &only_pipe, NULL);
    signal(SIGPIPE, SIG_DFL);
}

static int start_command(const struct command *command, int argc, char **argv)
{
    int status = options_parse(command, argc, argv);
    if (status != PARSED_HELP)
        return status == EXIT_DONE ? command->run(argv + optind) : status;
    end_with_pipe();
    help_print(stdout, command);
    return EXIT_DONE;
}

static int dispatch(int argc, char **argv)
{
    const char *name = argc > 1 ? argv[1] : NULL;
    const struct command *command = command_named(name);
    if (!command || !command->starts_program)
        end_with_pipe();
    if (command)
        return start_command(command, argc - 1, argv + 1);
    if (!name) {
        help_print(stderr, NULL);
        return EXIT_BAD_INPUT;
    }
    if (is_among(name, HELP_WORDS))
        return help(argv + 2);
    if (!is_among(name, "version --version -V"))
        return refuse_command(name);
    printf("cutrace %s (trace format %d)\n", CUTRACE_VERSION, TRACE_VERSION);
    return EXIT_DONE;
}

int main(int argc, char **argv)
{
    AUTO_FREE char *here = getcwd(NULL, 0);
    own_code_read_setting(here);
    trace_name_frames_with(native_names_find);
    int status = dispatch(argc, argv);
    progress_end();
    if (fflush(stdout) != 0 || ferror(stdout))
        return print_error("cannot write the output: %s", strerror(errno));
    return status;
}
