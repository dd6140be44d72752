#include "tools/common/load.h"

#include "tools/symbols/native.h"

bool load_job(struct job *job, const struct job_request *request)
{
    struct buffer complaints = {0};
    progress_show("finding traces", 0, 0);
    bool found = job_find(job, request, &complaints);
    print_complaints(&complaints);
    return found;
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
