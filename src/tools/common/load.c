#include "tools/common/load.h"

#include "tools/symbols/native_lines.h"

#include <sys/stat.h>

/* The file that PATH named. The reader does not list it if it is a saved report. */
static struct stat named;

bool load_job(struct job *job, const struct job_request *request)
{
    struct buffer complaints = {0};
    progress_show("finding traces", 0, 0);
    bool found = job_find(job, request, &complaints);
    print_complaints(&complaints);
    stat(request->path, &named);
    return found;
}

bool is_input_file(const char *path)
{
    struct stat status;
    return input_holds(path) || (stat(path, &status) == 0 && status.st_dev == named.st_dev &&
                                 status.st_ino == named.st_ino);
}

const struct member *load_principal(struct job *job)
{
    progress_show("reading the ranks", 0, 0);
    job_refresh(job);
    return job_principal(job);
}

bool load_member(struct trace *trace, const struct member *member, struct history *history)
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
        print_error("%s: %s", member->path, problem);
    return !problem;
}

void warn_of_damage(const struct trace *trace, const struct member *member)
{
    if (trace->damage)
        print_error("%s: %s", member->path, trace->damage);
}

const char *member_option(const struct job *job)
{
    vec_each (member, &job->members)
        if (member->identity.rank == UNKNOWN)
            return member->identity.pid ? "--pid N" : "Its file as PATH";
    return "--rank N";
}
