#include "cli/cli.h"

#include <ctype.h>
#include <errno.h>
#include <stdarg.h>
#include <stdio.h>

_Noreturn void memory_exhausted(void)
{
    fputs("cutrace: out of memory\n", stderr);
    exit(EXIT_BAD_INPUT);
}

int cli_error(const char *format, ...)
{
    char *message = NULL;
    va_list arguments;
    va_start(arguments, format);
    int length = vasprintf(&message, format, arguments);
    va_end(arguments);
    if (length < 0)
        memory_exhausted();
    char *printable = printable_copy(message);
    fflush(stdout);
    fprintf(stderr, "cutrace: %s\n", printable);
    free(printable);
    free(message);
    return EXIT_BAD_INPUT;
}

void cli_print(struct buffer *text)
{
    fputs(buffer_string(text), stdout);
    vec_free(text);
}

int cli_finish(int status)
{
    if (fflush(stdout) != 0 || ferror(stdout))
        return cli_error("cannot write the output: %s", strerror(errno));
    return status;
}

int cli_next_option(const struct command *command, int argc, char **argv, const char *short_options,
                    const struct option *options)
{
    int option = getopt_long(argc, argv, short_options, options, NULL);
    if (option == 'h') {
        fputs(command->help, stdout);
        exit(cli_finish(EXIT_DONE));
    }
    if (option == ':')
        exit(cli_error("%s needs a value; see cutrace %s --help", argv[optind - 1], command->name));
    if (option == '?' && optopt > 0 && optopt < OPTION_RANK && optopt != 'h')
        exit(cli_error("%s has no option -%c; see cutrace %s --help", command->name, optopt,
                       command->name));
    if (option == '?')
        exit(cli_error("%s has no option %s; see cutrace %s --help", command->name,
                       argv[optind - 1], command->name));
    return option;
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
            return "--pid N";
    return "--rank N";
}

bool cli_find_job(struct job *job, struct job_request *request, int argc, char **argv)
{
    struct buffer complaints = {0};
    if (argc - optind > 1)
        exit(cli_error("give one PATH; a folder stands for all the ranks in it"));
    char *folder = trace_folder_setting(NULL);
    request->path = optind < argc ? argv[optind] : folder;
    bool found = job_find(job, request, &complaints);
    fputs(buffer_string(&complaints), stderr);
    vec_free(&complaints);
    free(folder);
    return found;
}

bool cli_load(struct trace *trace, const struct member *member, struct history *history)
{
    const char *problem = trace_load(trace, member->path, history);
    if (problem)
        cli_error("%s: %s", member->path, problem);
    return !problem;
}

void cli_warn_of_damage(const struct trace *trace, const struct member *member)
{
    if (trace->damage)
        cli_error("%s: %s", member->path, trace->damage);
}
