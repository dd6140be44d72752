/* Finds the two jobs, compares them one pair of processes at a time, and prints the result. */
#include "tools/diff/diff.h"

#include "tools/common/load.h"
#include "tools/diff/output.h"
#include "tools/input/file_names.h"
#include "tools/output/render.h"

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
        gate_note(&diff->gate, true, NULL,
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

/* Notes the processes that only BEFORE has: either those that AFTER's world size calls for, one of
 * which may be the one that grew, or the rest, which only mean a smaller job. */
static void note_dropped(struct diff *diff, bool missing)
{
    uint64_t world_size = diff->ranks.pairs.items->members[AFTER]->identity.world_size;
    AUTO_FREE struct buffer first = {0};
    CLEANUP(hash_clear) struct hash_table present = {0};
    size_t count = 0;
    vec_each (member, &diff->jobs[AFTER].members)
        hash_put(&present, hash_step(0, member->identity.rank), true);
    vec_each (member, &diff->ranks.dropped) {
        uint64_t rank = (*member)->identity.rank;
        bool is_missing =
            world_size != UNKNOWN && rank < world_size && !hash_get(&present, hash_step(0, rank));
        if (is_missing == missing && !count++)
            buffer_printf(&first, "%s", process_name(&(*member)->identity).text);
    }
    if (count > 1)
        buffer_printf(&first, " and %zu more", count - 1);
    if (count)
        gate_note(&diff->gate, missing, NULL, "AFTER has no trace to match BEFORE's %s%s.",
                  buffer_string(&first), missing ? ", though its world size calls for one" : "");
}

static void note_jobs(struct diff *diff)
{
    const struct member *const *first = diff->ranks.pairs.items->members;
    if (first[BEFORE]->identity.salt == first[AFTER]->identity.salt)
        gate_note(&diff->gate, false, NULL, "BEFORE and AFTER are the same run.");
    /* A folder or a bundle stands for a whole job, and one trace only for itself. */
    if (strcmp(first[AFTER]->path, diff->requests[AFTER].path) != 0 &&
        !name_report_suffix(diff->requests[AFTER].path)) {
        note_dropped(diff, true);
        note_dropped(diff, false);
    }
}

/* Adds the pair to the gate, and to the JSON or the text; false if a trace is unreadable. */
static bool compare(struct diff *diff, const struct member_pair *pair, struct json_stream *stream,
                    struct diff_text *text)
{
    CLEANUP(process_change_free)
    struct process_change change = {.members = {pair->members[BEFORE], pair->members[AFTER]}};
    for (enum side side = BEFORE; side < SIDES; side++)
        if (!load_member(&change.traces[side], pair->members[side], NULL))
            return false;
    process_compare(&change);
    gate_add(&diff->gate, &change);
    if (diff->json)
        json_stream_add(stream, diff_json_process(&change, pair->is_new));
    else
        diff_text_add(text, &change, pair->is_new);
    return true;
}

static bool print_comparison(struct diff *diff)
{
    struct json_stream stream = {"processes", 0};
    struct diff_text text = {0};
    struct text out = {0};
    bool compared = true;
    for (size_t i = 0; compared && i < diff->ranks.pairs.count; i++) {
        if (!diff->json)
            progress_show("comparing the ranks", i, diff->ranks.pairs.count);
        compared = compare(diff, &diff->ranks.pairs.items[i], &stream, &text);
    }
    gate_finish(&diff->gate);
    if (compared && diff->json) {
        diff_json_end(&stream, &diff->ranks, &diff->gate);
    } else if (compared) {
        for (enum side side = BEFORE; side < SIDES; side++)
            diff_text_job(&out, side, diff->requests[side].path, &diff->jobs[side]);
        diff_text_end(&out, &text, &diff->ranks, &diff->gate);
        print_text(&out);
    }
    text_free(&text.rows);
    text_free(&text.details);
    return compared;
}

static int answer_gate(const struct diff *diff)
{
    enum gate_result result = diff->gate.result;
    AUTO_FREE struct buffer line = {0};
    if (diff->gate.limit == UNKNOWN)
        return EXIT_DONE;
    diff_text_gate(&line, &diff->gate);
    if (!diff->json)
        printf("\n%s.\n", buffer_string(&line));
    else if (result != GATE_PASS)
        print_error("%s", buffer_string(&line));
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
        if (print_comparison(&diff))
            status = answer_gate(&diff);
    }
    gate_free(&diff.gate);
    rank_pairs_free(&diff.ranks);
    for (enum side side = BEFORE; side < SIDES; side++)
        job_free(&diff.jobs[side]);
    return status;
}
