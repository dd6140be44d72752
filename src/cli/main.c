#include "cli/cli.h"
#include "cli/help.h"
#include "tools/output/suggest.h"
#include "cutrace.h"
#include "tools/symbols/native_names.h"

#include <stdio.h>
#include <sys/stat.h>

static const struct command *const commands[] = {
    &run_command,  &report_command, &timeline_command, &top_command,    &whatif_command,
    &diff_command, &bundle_command, &export_command,   &doctor_command, &lib_path_command};

static void print_usage(FILE *out)
{
    struct buffer text = {0};
    buffer_printf(&text, "cutrace: a flight recorder for GPU memory\n\n"
                         "usage: cutrace COMMAND [options]\n\n");
    for (size_t i = 0; i < COUNT_OF(commands); i++)
        buffer_printf(&text, "  %s  %s\n", commands[i]->name, commands[i]->purpose);
    buffer_printf(&text, "\nSee cutrace help COMMAND, or man cutrace. cutrace --version prints the "
                         "version.\n\n"
                         "example: cutrace run -- python train.py\n"
                         "example: cutrace report\n");
    help_print(out, buffer_string(&text));
    vec_free(&text);
}

static const struct command *command_named(const char *name)
{
    for (size_t i = 0; i < COUNT_OF(commands); i++)
        if (!strcmp(name, commands[i]->name))
            return commands[i];
    return NULL;
}

static bool is_program(const char *name)
{
    static const char *const launchers[] = {"python", "torchrun", "accelerate", "deepspeed"};
    struct stat file;
    for (size_t i = 0; i < COUNT_OF(launchers); i++)
        if (starts_with(path_leaf(name), launchers[i]))
            return true;
    return stat(name, &file) == 0 && S_ISREG(file.st_mode) && file.st_mode & S_IXUSR;
}

static int complain_of(const char *name)
{
    struct stat file;
    struct suggestion near = {.typed = name + strspn(name, "-")};
    for (size_t i = 0; i < COUNT_OF(commands); i++)
        suggestion_consider(&near, commands[i]->name);
    suggestion_consider(&near, "help");
    suggestion_consider(&near, "version");
    if (near.best)
        return cli_error("no command named \"%s\"; did you mean %s?", name, near.best);
    if (is_program(name))
        return cli_error("no command named \"%s\"; to record a program, put \"run --\" before it",
                         name);
    if (stat(name, &file) == 0)
        return cli_error("no command named \"%s\"; to read traces, put \"report\" before it", name);
    return cli_error("no command named \"%s\"; see cutrace --help", name);
}

static bool asks_for_help(const char *word)
{
    return !strcmp(word, "--help") || !strcmp(word, "-h") || !strcmp(word, "help");
}

static int help(const char *name)
{
    if (!name || asks_for_help(name) || !strcmp(name, "version"))
        print_usage(stdout);
    else if (command_named(name))
        help_print(stdout, command_named(name)->help);
    else
        return complain_of(name);
    return EXIT_DONE;
}

static int run(int argc, char **argv)
{
    const char *name = argc > 1 ? argv[1] : NULL;
    const struct command *command = name ? command_named(name) : NULL;
    if (command != &run_command) /* whose program must start with the signals that it was given */
        cli_end_with_pipe();
    if (command)
        return command->run(argc - 1, argv + 1);
    if (!name) {
        print_usage(stderr);
        return EXIT_BAD_INPUT;
    }
    if (asks_for_help(name))
        return help(argv[2]);
    if (strcmp(name, "--version") != 0 && strcmp(name, "-V") != 0 && strcmp(name, "version") != 0)
        return complain_of(name);
    printf("cutrace %s (trace format %d)\n", CUTRACE_VERSION, TRACE_VERSION);
    return EXIT_DONE;
}

int main(int argc, char **argv)
{
    trace_name_frames_with(native_names_find);
    return cli_finish(run(argc, argv));
}
