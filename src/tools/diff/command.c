#include "cli/cli.h"
#include "core/report/report.h"
#include "tools/diff/diff_json.h"
#include "tools/diff/diff_text.h"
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
    fputs(buffer_string(&complaints), stderr);
    if (found && complaints.count)
        gate_note(&diff->gate, true,
                  "Some of %s's traces cannot be read, so processes may be missing.",
                  side_name(side));
    vec_free(&complaints);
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
        if (!cli_load(&change->traces[side], pair->members[side], NULL))
            return false;
    process_compare(change);
    return true;
}

static bool print_json(struct diff *diff)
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

static bool print_text(struct diff *diff)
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
    cli_print(&out);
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
        cli_error("%s", buffer_string(&line));
    vec_free(&line);
    if (result == GATE_UNDECIDED)
        return EXIT_BAD_INPUT;
    return result == GATE_PASS ? EXIT_DONE : EXIT_OVER_LIMIT;
}

static void parse_arguments(struct diff *diff, int argc, char **argv)
{
    enum { OPTION_JSON = OPTION_OWN, OPTION_LIMIT, OPTION_RECORDED, OPTION_BEFORE, OPTION_AFTER };
    static const struct option table[] = {
        {"json", no_argument, NULL, OPTION_JSON},
        {"max-growth", required_argument, NULL, OPTION_LIMIT},
        {"as-recorded", no_argument, NULL, OPTION_RECORDED},
        {"before-job", required_argument, NULL, OPTION_BEFORE},
        {"after-job", required_argument, NULL, OPTION_AFTER},
        JOB_OPTIONS,
        {0},
    };
    struct job_request both = {.rank = UNKNOWN};
    const char *names[SIDES] = {0};
    for (int option; (option = cli_next_option(&diff_command, argc, argv, ":h", table)) != -1;) {
        diff->json |= option == OPTION_JSON;
        diff->gate.as_recorded |= option == OPTION_RECORDED;
        if (option == OPTION_LIMIT && !parse_size(optarg, &diff->gate.limit))
            exit(
                cli_error("--max-growth takes a size such as 0, 200M or 1.5G, not \"%s\"", optarg));
        if (option == OPTION_BEFORE || option == OPTION_AFTER)
            names[option == OPTION_BEFORE ? BEFORE : AFTER] = optarg;
        if (option == OPTION_PID)
            exit(cli_error("two runs share no pid; name the two traces instead"));
        if (option < OPTION_OWN)
            cli_job_option(&both, option);
    }
    if (argc - optind != SIDES)
        exit(cli_error("give two paths, BEFORE and AFTER; see cutrace diff --help"));
    if (diff->gate.as_recorded && diff->gate.limit == UNKNOWN)
        exit(cli_error("--as-recorded goes with --max-growth"));
    for (enum side side = BEFORE; side < SIDES; side++)
        diff->requests[side] = (struct job_request){.path = argv[optind + side],
                                                    .name = names[side] ? names[side] : both.name,
                                                    .rank = both.rank};
}

static int run(int argc, char **argv)
{
    struct diff diff = {.gate.limit = UNKNOWN};
    int status = EXIT_BAD_INPUT;
    parse_arguments(&diff, argc, argv);
    if (find_jobs(&diff)) {
        diff.ranks = ranks_pair(diff.jobs);
        diff.gate.names_processes = diff.ranks.pairs.count > 1;
        note_jobs(&diff);
        if (diff.json ? print_json(&diff) : print_text(&diff))
            status = answer_gate(&diff);
    }
    gate_free(&diff.gate);
    rank_pairs_free(&diff.ranks);
    for (enum side side = BEFORE; side < SIDES; side++)
        job_free(&diff.jobs[side]);
    return status;
}

const struct command diff_command = {
    "diff",
    "compare two runs at their peaks, by function",
    "usage: cutrace diff BEFORE AFTER [options]\n"
    "\n"
    "Shows which functions hold more or less at the peak, and which packages and\n"
    "settings changed. Each path is a trace or its .oom.txt, a bundle, a PyTorch\n"
    "snapshot, or a folder, zip or tar of them, which means its newest job. A file\n"
    "may be compressed, and - is standard input. One folder given twice means its\n"
    "newest job and the one before.\n"
    "\n"
    "  --max-growth SIZE  exit with 1 if a GPU's peak grew by more than SIZE or AFTER\n"
    "                     ran out of memory, and with 2 if the traces cannot tell\n"
    "  --as-recorded      with --max-growth, judge the peaks even of runs that were\n"
    "                     killed, ran out of memory or have damaged traces\n"
    "  --json             every rank and function, as JSON\n"
    "  --rank N           only this rank\n"
    "  --job NAME         this job in both folders; --before-job and --after-job\n"
    "                     choose for one\n"
    "\n"
    "example: cutrace diff main-out branch-out --max-growth 200M\n",
    run,
};
