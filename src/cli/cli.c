#include "cli/cli.h"

#include "cli/help.h"
#include "tools/output/suggest.h"
#include "tools/output/colour.h"
#include "tools/output/fit.h"
#include "tools/output/terminal.h"
#include "tools/symbols/native_lines.h"

#include <ctype.h>
#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <strings.h>
#include <unistd.h>

_Noreturn void memory_exhausted(void)
{
    fputs("cutrace: out of memory\n", stderr);
    exit(EXIT_BAD_INPUT);
}

void cli_append_printable(struct buffer *out, const char *format, va_list values)
{
    char *text = memory_format(format, values);
    buffer_printable(out, text, strlen(text));
    free(text);
}

int cli_error(const char *format, ...)
{
    struct buffer message = {0};
    va_list values;
    va_start(values, format);
    cli_append_printable(&message, format, values);
    va_end(values);
    progress_end();
    fflush(stdout);
    fprintf(stderr, "cutrace: %s\n", buffer_string(&message));
    vec_free(&message);
    return EXIT_BAD_INPUT;
}

void cli_print(struct buffer *text)
{
    struct buffer fitted = {0};
    if (isatty(STDOUT_FILENO)) {
        fit_text(&fitted, buffer_string(text), terminal_size(STDOUT_FILENO).columns);
        text->count = 0;
        if (terminal_takes_colour(STDOUT_FILENO))
            colour_text(text, buffer_string(&fitted));
        else
            buffer_printf(text, "%s", buffer_string(&fitted));
    }
    progress_end();
    fputs(buffer_string(text), stdout);
    vec_free(&fitted);
    vec_free(text);
}

void cli_end_with_pipe(void)
{
    sigset_t only_pipe;
    sigemptyset(&only_pipe);
    sigaddset(&only_pipe, SIGPIPE);
    sigprocmask(SIG_UNBLOCK, &only_pipe, NULL);
    signal(SIGPIPE, SIG_DFL);
}

int cli_finish(int status)
{
    progress_end();
    if (fflush(stdout) != 0 || ferror(stdout))
        return cli_error("cannot write the output: %s", strerror(errno));
    return status;
}

static int complain_of_option(const struct command *command, const char *word,
                              const struct option *options)
{
    char *name = memory_strdup(word + strspn(word, "-"));
    name[strcspn(name, "=")] = '\0';
    struct suggestion near = {.typed = name};
    for (; options->name; options++)
        suggestion_consider(&near, options->name);
    free(name);
    if (near.best)
        return cli_error("%s has no option %s; did you mean --%s?", command->name, word, near.best);
    return cli_error("%s has no option %s; see cutrace %s --help", command->name, word,
                     command->name);
}

/* The argument that getopt is about to read, which it may move. */
static const char *next_option_word(int argc, char **argv)
{
    for (int i = optind; i < argc; i++)
        if (argv[i][0] == '-' && argv[i][1])
            return argv[i];
    return "";
}

int cli_next_option(const struct command *command, int argc, char **argv, const char *short_options,
                    const struct option *options)
{
    const char *word = next_option_word(argc, argv);
    int option = getopt_long(argc, argv, short_options, options, NULL);
    if (option == 'h') {
        cli_end_with_pipe();
        help_print(stdout, command->help);
        exit(cli_finish(EXIT_DONE));
    }
    if (option == ':')
        exit(cli_error("%s needs a value; see cutrace %s --help", word, command->name));
    if (option == '?')
        exit(complain_of_option(command, word, options));
    return option;
}

int cli_bad_value(const char *option, const char *accepted, const char *value,
                  const char *const *choices, size_t count)
{
    struct suggestion near = {.typed = value};
    for (size_t i = 0; i < count; i++)
        suggestion_consider(&near, choices[i]);
    if (!near.best)
        return cli_error("%s takes %s, not \"%s\"", option, accepted, value);
    return cli_error("%s takes %s, not \"%s\"; did you mean %s?", option, accepted, value,
                     near.best);
}

size_t cli_choice(const char *option, const char *value, const char *const *choices, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (strcasecmp(value, choices[i]) == 0)
            return i;
    struct buffer list = {0};
    for (size_t i = 0; i < count; i++)
        buffer_printf(&list, "%s%s", !i ? "" : i + 1 < count ? ", " : " or ", choices[i]);
    int status = cli_bad_value(option, buffer_string(&list), value, choices, count);
    vec_free(&list);
    exit(status);
}

void cli_job_option(struct job_request *request, int option)
{
    char *end = NULL;
    if (option == OPTION_JOB) {
        request->name = optarg;
        return;
    }
    bool is_pid = option == OPTION_PID;
    uint64_t number = strtoull(optarg, &end, 10);
    if (!isdigit((unsigned char)*optarg) || *end || number > INT32_MAX || number < is_pid)
        exit(cli_error("--%s takes a number from %d up, not \"%s\"", is_pid ? "pid" : "rank",
                       is_pid, optarg));
    *(is_pid ? &request->pid : &request->rank) = number;
}

const char *cli_member_option(const struct job *job)
{
    vec_each (member, &job->members)
        if (member->identity.rank == UNKNOWN)
            return member->identity.pid ? "--pid N" : "Its file as PATH";
    return "--rank N";
}

char *cli_job_path(int argc, char **argv)
{
    if (argc - optind > 1)
        exit(cli_error("give one PATH; a folder stands for all the ranks in it"));
    if (optind < argc)
        return memory_strdup(argv[optind]);
    char *folder = trace_folder_setting(NULL), *own = trace_folder_of_own(folder);
    bool has_own = own && access(own, F_OK) == 0;
    free(has_own ? folder : own);
    return has_own ? own : folder;
}

bool cli_find_job(struct job *job, struct job_request *request, int argc, char **argv)
{
    struct buffer complaints = {0};
    static char *path; /* the request keeps it */
    free(path);
    request->path = path = cli_job_path(argc, argv);
    progress_show("finding traces", 0, 0);
    bool found = job_find(job, request, &complaints);
    progress_end();
    output_protect(request->path);
    vec_each (member, &job->members)
        output_protect(member->path);
    fputs(buffer_string(&complaints), stderr);
    vec_free(&complaints);
    return found;
}

bool cli_load(struct trace *trace, const struct member *member, struct history *history)
{
    bool is_part_of_more = progress_is_active();
    if (!is_part_of_more)
        progress_show("reading the trace", 0, 0);
    const char *problem = trace_load(trace, member->path, history);
    trace->neighbours_kill_ns = member->neighbours_kill_ns;
    native_lines_attach(&trace->catalog);
    if (!is_part_of_more)
        progress_end();
    if (problem)
        cli_error("%s: %s", member->path, problem);
    return !problem;
}

void cli_warn_of_damage(const struct trace *trace, const struct member *member)
{
    if (trace->damage)
        cli_error("%s: %s", member->path, trace->damage);
}
