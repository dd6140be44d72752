/* `cutrace timeline`: memory over the whole run, as charts or as rows. */
#include "tools/report/command.h"

#include "core/report/coverage.h"
#include "tools/common/load.h"
#include "tools/output/json_values.h"
#include "tools/output/render.h"
#include "tools/output/terminal.h"
#include "tools/report/chart.h"
#include "tools/report/json.h"

#include <unistd.h>

enum { ROW_STRETCHES = 1000 };

static void print_charts(const struct trace *trace, const struct history *history)
{
    struct text text = {0};
    const struct history_row *rows = history->rows.items;
    for (size_t first = 0, end = 0; first < history->rows.count; first = end) {
        while (end < history->rows.count && rows[end].device == rows[first].device)
            end++;
        text_add(&text, "%s%s, ", first ? "\n" : "", process_name(&trace->reader.identity).text);
        text_device(&text, &trace->catalog, rows[first].device);
        append_date(&text.plain, ", started ", &trace->reader.identity, 0, "");
        text_add(&text, "\n\n");
        text_timeline(&text, rows + first, end - first, terminal_size(STDOUT_FILENO).columns,
                      trace_loss(trace));
    }
    if (!history->rows.count)
        text_add(&text, "The trace shows no GPU memory.\n");
    if (trace_earliest(trace))
        text_note(&text, "The ring has wrapped; before {%s} the timeline is coarser.",
                  DURATION(trace_earliest(trace)));
    text_caveats(&text, &trace->model.coverage);
    print_text(&text);
}

static json_t *json_history_process(const struct trace *trace)
{
    const struct identity *identity = &trace->reader.identity;
    json_t *object = json_object();
    set(object, "pid", quantity_or_null(identity->pid));
    set(object, "rank", quantity(identity->rank));
    set(object, "started", date_or_null(identity->start_unix_ns));
    set(object, "loss", json_string(loss_name(trace_loss(trace))));
    return object;
}

static json_t *json_history_row(const struct identity *identity, const struct history_row *row)
{
    json_t *object = json_object();
    set(object, "time", seconds(row->sample.time));
    set(object, "pid", quantity_or_null(identity->pid));
    set(object, "rank", quantity(identity->rank));
    set(object, "device", quantity(row->device));
    set(object, "allocated_bytes", quantity(row->sample.allocated));
    set(object, "reserved_bytes", quantity(row->sample.reserved));
    set(object, "stranded_bytes", quantity(row->sample.stranded));
    set(object, "largest_hole_bytes", quantity(row->sample.largest_hole));
    set(object, "mark", text_or_null(row_kind_name(row->kind)));
    return object;
}

/* What is unknown is empty. No text of the traced program's is among the columns. */
static void csv_history_row(const struct identity *identity, const struct history_row *row)
{
    const struct sample *sample = &row->sample;
    const uint64_t fields[] = {identity->pid,       identity->rank,   row->device,
                               sample->allocated,   sample->reserved, sample->stranded,
                               sample->largest_hole};
    fputs(SECONDS(sample->time), stdout);
    for (size_t i = 0; i < COUNT_OF(fields); i++) {
        putchar(',');
        if (fields[i] != UNKNOWN)
            printf("%" PRIu64, fields[i]);
    }
    printf(",%s\n", row_kind_name(row->kind));
}

static bool print_member(const struct member *member, enum timeline_form form,
                         struct json_stream *json, json_t *processes)
{
    CLEANUP(trace_close) struct trace trace;
    struct history history = {
        .skips_steps = true,
        .stretches = form == TIMELINE_CHART
                         ? min_u64(2 * terminal_size(STDOUT_FILENO).columns, ROW_STRETCHES)
                         : ROW_STRETCHES};
    bool loaded = load_member(&trace, member, &history);
    warn_of_damage(&trace, member);
    if (loaded && form == TIMELINE_CHART)
        print_charts(&trace, &history);
    if (loaded && processes)
        json_array_append_new(processes, json_history_process(&trace));
    vec_each (row, &history.rows) {
        if (form == TIMELINE_JSON)
            json_stream_add(json, json_history_row(&member->identity, row));
        else if (form == TIMELINE_CSV)
            csv_history_row(&member->identity, row);
    }
    vec_free(&history.rows);
    return loaded;
}

int timeline_command(struct job *job, enum timeline_form form)
{
    struct json_stream json = {"rows", 0};
    bool complete = true;
    if (form == TIMELINE_CHART && job->members.count > 1) {
        const struct member *principal = load_principal(job);
        struct text text = {0};
        text_add(&text, "Of %zu processes, this is %s. %s shows another.\n\n", job->members.count,
                 principal->summary.failures ? "the first to fail"
                                             : "the one with the highest peak",
                 member_option(job));
        print_text(&text);
        return print_member(principal, form, &json, NULL) ? EXIT_DONE : EXIT_BAD_INPUT;
    }
    json_t *processes = form == TIMELINE_JSON ? json_array() : NULL;
    if (form == TIMELINE_CSV)
        puts("time,pid,rank,device,allocated_bytes,reserved_bytes,stranded_bytes,largest_hole_"
             "bytes,mark");
    vec_each (member, &job->members) {
        if (!isatty(STDOUT_FILENO))
            progress_show("reading traces", (size_t)(member - job->members.items),
                          job->members.count);
        complete &= print_member(member, form, &json, processes);
    }
    progress_end();
    if (form == TIMELINE_JSON)
        json_stream_end(&json, json_pack("{so}", "processes", processes));
    return complete ? EXIT_DONE : EXIT_BAD_INPUT;
}
