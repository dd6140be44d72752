#include "tools/diff/command.h"

#include "core/report/report.h"
#include "tools/common/load.h"
#include "tools/diff/diff_json.h"
#include "tools/diff/output.h"
#include "tools/input/file_names.h"

#include <sys/stat.h>

struct diff {
    struct job_request requests[SIDES];
    struct job jobs[SIDES];
    struct rank_pairs ranks;
    struct gate gate;
    bool json;
};

static bool are_one_folder(const char *first, const char *second)
{
    struct stat a, b;
    return stat(first, &a) == 0 && stat(second, &b) == 0 && S_ISDIR(a.st_mode) &&
           a.st_dev == b.st_dev && a.st_ino == b.st_ino;
}

static bool find_job(struct diff *diff, enum side side)
{
    struct buffer complaints = {0};
    bool found = job_find(&diff->jobs[side], &diff->requests[side], &complaints);
    if (found && complaints.count)
        gate_note(&diff->gate, true,
                  "Some of %s's traces cannot be read, so processes may be missing.",
                  side_name(side));
    print_complaints(&complaints);
    progress_show("reading the ranks", 0, 0);
    if (found && diff->jobs[side].members.count > 1)
        job_refresh(&diff->jobs[side]);
    progress_end();
    return found;
}

static bool find_jobs(struct diff *diff)
{
    struct job_request *before = &diff->requests[BEFORE], *after = &diff->requests[AFTER];
    if (!before->name && are_one_folder(before->path, after->path)) {
        before->name = after->name;
        before->takes_previous = true;
    }
    return find_job(diff, BEFORE) && find_job(diff, AFTER);
}

static bool has_rank(const struct job *job, uint64_t rank)
{
    vec_each (member, &job->members)
        if (member->identity.rank == rank)
            return true;
    return false;
}

/* A smaller job is fine, but a rank that should be there may be the one that grew. */
static void note_dropped(struct diff *diff, bool missing)
{
    const struct job *after = &diff->jobs[AFTER];
    uint64_t world_size = diff->ranks.pairs.items->members[AFTER]->identity.world_size;
    struct buffer first = {0};
    size_t count = 0;
    vec_each (member, &diff->ranks.dropped) {
        uint64_t rank = (*member)->identity.rank;
        if (missing == (world_size != UNKNOWN && rank < world_size && !has_rank(after, rank)) &&
            !count++)
            append_process(&first, &(*member)->identity);
    }
    if (count > 1)
        buffer_printf(&first, " and %zu more", count - 1);
    if (count)
        gate_note(&diff->gate, missing, "AFTER has no trace to match BEFORE's %s%s.",
                  buffer_string(&first), missing ? ", though its world size calls for one" : "");
    vec_free(&first);
}

static void note_jobs(struct diff *diff)
{
    const struct member *const *first = diff->ranks.pairs.items->members;
    if (first[BEFORE]->identity.salt == first[AFTER]->identity.salt)
        gate_note(&diff->gate, false, "BEFORE and AFTER are the same run.");
    /* A folder or a bundle stands for a whole job, and one trace only for itself. */
    if (strcmp(first[AFTER]->path, diff->requests[AFTER].path) != 0 &&
        !name_report_suffix(diff->requests[AFTER].path)) {
        note_dropped(diff, true);
        note_dropped(diff, false);
    }
}

/* Free `change` either way. */
static bool compare(struct process_change *change, const struct member_pair *pair)
{
    *change = (struct process_change){.members = {pair->members[BEFORE], pair->members[AFTER]}};
    for (enum side side = BEFORE; side < SIDES; side++)
        if (!load_member(&change->traces[side], pair->members[side], NULL))
            return false;
    process_compare(change);
    return true;
}

static bool print_as_json(struct diff *diff)
{
    struct json_stream stream = {stdout, "processes", 0};
    vec_each (pair, &diff->ranks.pairs) {
        struct process_change change;
        bool compared = compare(&change, pair);
        if (compared) {
            gate_add(&diff->gate, &change);
            json_stream_add(&stream, diff_json_process(&change, pair->is_stand_in));
        }
        process_change_free(&change);
        if (!compared)
            return false;
    }
    gate_finish(&diff->gate);
    diff_json_end(&stream, &diff->ranks, &diff->gate);
    return true;
}

/* The text of a job: a row for every process, and one process in full. */
struct job_text {
    struct buffer rows, details;
    const struct member *shown;
    bool shown_failed;
    int64_t shown_growth;
};

static void add_to_text(struct job_text *text, const struct process_change *change,
                        bool is_stand_in)
{
    bool failed = change->traces[AFTER].model.last_failure;
    int64_t growth = INT64_MIN;
    vec_each (device, &change->devices)
        if (is_gpu(device->index) && growth_of(device->peak) > growth)
            growth = growth_of(device->peak);
    diff_text_rows(&text->rows, change, is_stand_in);
    if (text->shown && (failed == text->shown_failed ? growth <= text->shown_growth : !failed))
        return;
    text->shown = change->members[AFTER];
    text->shown_failed = failed;
    text->shown_growth = growth;
    text->details.count = 0;
    diff_text_process(&text->details, change);
}

static void append_text(struct buffer *out, const struct diff *diff, struct job_text *text)
{
    for (enum side side = BEFORE; side < SIDES; side++)
        diff_text_job(out, side, diff->requests[side].path, &diff->jobs[side]);
    diff_text_caveats(out, &diff->gate, true);
    if (diff->ranks.pairs.count > 1 || diff->ranks.pairs.items->is_stand_in) {
        buffer_printf(out, "\n");
        diff_text_heading(out);
        buffer_printf(out, "%s\nBelow: ", buffer_string(&text->rows));
        append_process(out, &text->shown->identity);
        buffer_printf(out, ", which %s. --rank N shows another.\n",
                      text->shown_failed ? "ran out of memory" : "comes off worst");
    }
    buffer_printf(out, "%s", buffer_string(&text->details));
    diff_text_caveats(out, &diff->gate, false);
}

static bool print_as_text(struct diff *diff)
{
    struct job_text text = {0};
    struct buffer out = {0};
    bool compared = true;
    for (size_t i = 0; compared && i < diff->ranks.pairs.count; i++) {
        struct process_change change;
        progress_show("comparing the ranks", i, diff->ranks.pairs.count);
        compared = compare(&change, &diff->ranks.pairs.items[i]);
        if (compared) {
            gate_add(&diff->gate, &change);
            add_to_text(&text, &change, diff->ranks.pairs.items[i].is_stand_in);
        }
        process_change_free(&change);
    }
    gate_finish(&diff->gate);
    if (compared && text.shown)
        append_text(&out, diff, &text);
    print_unstyled(&out);
    vec_free(&text.rows);
    vec_free(&text.details);
    return compared;
}

static int answer_gate(const struct diff *diff)
{
    enum gate_result result = diff->gate.result;
    struct buffer line = {0};
    if (diff->gate.limit == UNKNOWN)
        return EXIT_DONE;
    diff_text_gate(&line, &diff->gate);
    if (!diff->json)
        printf("\n%s.\n", buffer_string(&line));
    else if (result != GATE_PASS)
        print_error("%s", buffer_string(&line));
    vec_free(&line);
    if (result == GATE_UNDECIDED)
        return EXIT_BAD_INPUT;
    return result == GATE_PASS ? EXIT_DONE : EXIT_OVER_LIMIT;
}

int diff_command(const struct diff_options *options)
{
    struct diff diff = {.requests = {options->requests[BEFORE], options->requests[AFTER]},
                        .gate = {.limit = options->max_growth, .as_recorded = options->as_recorded},
                        .json = options->json};
    int status = EXIT_BAD_INPUT;
    if (find_jobs(&diff)) {
        diff.ranks = ranks_pair(diff.jobs);
        diff.gate.names_processes = diff.ranks.pairs.count > 1;
        note_jobs(&diff);
        if (diff.json ? print_as_json(&diff) : print_as_text(&diff))
            status = answer_gate(&diff);
    }
    gate_free(&diff.gate);
    rank_pairs_free(&diff.ranks);
    for (enum side side = BEFORE; side < SIDES; side++)
        job_free(&diff.jobs[side]);
    return status;
}
