#include "tools/report/command.h"

#include "base/units.h"
#include "tools/common/load.h"
#include "tools/output/render.h"
#include "tools/report/json.h"

#include <inttypes.h>
#include <time.h>
#include <unistd.h>

/* Only for a terminal: text that is kept would soon have it wrong. */
static void append_age(struct text *out, const struct job *job)
{
    uint64_t last = 0;
    vec_each (member, &job->members) {
        const struct identity *identity = &member->identity;
        if (member->ending == ENDED_RUNNING && !identity->packing.is_packed)
            return;
        if (identity->start_unix_ns)
            last = max_u64(last,
                           identity->start_unix_ns / 1000000000 + member->summary.time / 1000000);
    }
    uint64_t hours = last ? minus_or_zero((uint64_t)time(NULL), last) / 3600 : 0;
    uint64_t count = hours < 48 ? hours : hours / 24;
    if (count)
        text_add(out, "This run was recorded %" PRIu64 " %s%s ago.\n", count,
                 hours < 48 ? "hour" : "day", plural(count));
}

int report_text_command(struct job *job, const struct moment *moment)
{
    struct text text = {0};
    int status = text_job_report(&text, job, moment);
    if (status == EXIT_DONE && isatty(STDOUT_FILENO))
        append_age(&text, job);
    print_text(&text);
    return status;
}

static bool add_process(struct json_stream *stream, const struct member *member,
                        struct moment moment, bool with_blocks)
{
    struct trace trace;
    AUTO_FREE struct buffer problem = {0};
    bool shown = load_member(&trace, member, NULL);
    if (moment.kind == AT_OOM && !trace.model.last_failure)
        moment.kind = AT_END; /* one healthy rank must not fail the whole job's document */
    if (shown) {
        struct process_report report;
        unsigned parts = WITH_EVERY_REPORT | (with_blocks ? WITH_BLOCKS : 0);
        shown = process_report_build(&report, &trace, &moment, parts, &problem);
        if (shown)
            json_stream_add(stream, json_process(&report, false));
        process_report_free(&report);
    }
    if (problem.count)
        print_error("%s: %s", member->path, buffer_string(&problem));
    warn_of_damage(&trace, member);
    trace_close(&trace);
    return shown;
}

int report_json_command(struct job *job, const struct moment *moment, bool with_blocks)
{
    struct json_stream stream = {stdout, "processes", 0};
    int status = EXIT_DONE;
    vec_each (member, &job->members)
        if (!add_process(&stream, member, moment ? *moment : (struct moment){.kind = AT_END},
                         with_blocks))
            status = EXIT_BAD_INPUT;
    if (stream.count)
        json_stream_end(&stream, NULL);
    return status;
}
