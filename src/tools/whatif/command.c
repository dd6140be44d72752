#include "tools/whatif/whatif.h"

#include "base/units.h"
#include "cli/cli.h"

#include <stdio.h>

/* Once the start of a run is lost, more of the rest adds time and little else. */
enum { EVENTS_OF_A_WRAPPED_RING = 1000000 };

struct whatif_options {
    bool json;
    VEC(struct conf) confs;
    uint64_t capacity; /* 0 for the recorded one */
};

static void ask(question_list *questions, const struct whatif_options *options,
                const struct script *script, const struct catalog *catalog)
{
    uint64_t capacity = options->capacity ? options->capacity : script->capacity;
    vec_each (conf, &options->confs)
        *vec_push(questions) = (struct question){*conf, capacity};
    if (!options->confs.count)
        verdict_usual_questions(questions, script, catalog, capacity);
}

/* For the recorded settings, and for the one setting that often needs less. */
static void find_smallest(struct findings *findings, const question_list *questions)
{
    progress_show("searching for the smallest GPU", 0, 0);
    vec_each (question, questions)
        if (question == questions->items ||
            (question->conf.expandable && !findings->script->conf.expandable))
            *vec_push(&findings->smallest) = (struct smallest){
                question->conf, verdict_smallest_capacity(
                                    findings->script, &findings->trace->catalog, &question->conf)};
}

static void answer(struct trace *trace, const struct member *member,
                   const struct whatif_options *options)
{
    struct script script;
    question_list questions = {0};
    struct findings findings = {.trace = trace, .script = &script};
    progress_show("reading the requests", 0, 0);
    script_read(&script, trace, trace_earliest(trace) ? EVENTS_OF_A_WRAPPED_RING : NO_LIMIT);
    ask(&questions, options, &script, &trace->catalog);
    vec_each (question, &questions) {
        progress_show("replaying settings", findings.verdicts.count, questions.count);
        *vec_push(&findings.verdicts) = verdict_reach(&script, &trace->catalog, *question);
    }
    if (!options->confs.count && !options->capacity)
        find_smallest(&findings, &questions);
    caveats_gather(&findings.caveats, &script, trace, member_went_on(member), &questions);

    struct buffer text = {0};
    progress_end();
    if (options->json)
        whatif_print_json(&findings);
    else
        whatif_text(&text, &findings);
    cli_print(&text);

    vec_each (verdict, &findings.verdicts)
        vec_free(&verdict->reason);
    vec_free(&findings.verdicts);
    vec_free(&findings.smallest);
    caveats_free(&findings.caveats);
    vec_free(&questions);
    script_free(&script);
}

static int answer_for(struct job *job, const struct whatif_options *options)
{
    struct trace trace;
    progress_show("reading the ranks", 0, 0);
    job_refresh(job);
    const struct member *member = job_principal(job);
    bool is_loaded = cli_load(&trace, member, NULL);
    if (is_loaded)
        answer(&trace, member, options);
    if (is_loaded && job->members.count > 1 && !options->json)
        printf("This is one of the job's %zu processes. %s picks another.\n", job->members.count,
               cli_member_option(job));
    cli_warn_of_damage(&trace, member);
    trace_close(&trace);
    return is_loaded ? EXIT_DONE : EXIT_BAD_INPUT;
}

static int read_conf(struct whatif_options *options, const char *text)
{
    struct buffer problem = {0};
    int status = conf_parse(vec_push(&options->confs), text, &problem)
                     ? EXIT_DONE
                     : cli_error("--conf: %s", buffer_string(&problem));
    vec_free(&problem);
    return status;
}

/* A bare 80 is far more likely to mean GiB than bytes, so it is refused. */
static int read_capacity(struct whatif_options *options, const char *text)
{
    if (parse_size(text, &options->capacity) && options->capacity >= MIB &&
        options->capacity <= LARGEST_SIZE)
        return EXIT_DONE;
    return cli_error("--capacity takes a size from 1M to 256T, such as 80G, not \"%s\"", text);
}

static int run(int argc, char **argv)
{
    enum { OPTION_JSON = OPTION_OWN, OPTION_CONF, OPTION_CAPACITY };
    static const struct option table[] = {
        {"json", no_argument, NULL, OPTION_JSON},
        {"conf", required_argument, NULL, OPTION_CONF},
        {"capacity", required_argument, NULL, OPTION_CAPACITY},
        JOB_OPTIONS,
        {0},
    };
    struct whatif_options options = {0};
    struct job_request request = {.rank = UNKNOWN};
    struct job job = {0};
    int status = EXIT_DONE;
    for (int option; status == EXIT_DONE &&
                     (option = cli_next_option(&whatif_command, argc, argv, ":h", table)) != -1;) {
        options.json |= option == OPTION_JSON;
        if (option == OPTION_CONF)
            status = read_conf(&options, optarg);
        else if (option == OPTION_CAPACITY)
            status = read_capacity(&options, optarg);
        else if (option < OPTION_OWN)
            cli_job_option(&request, option);
    }
    if (status == EXIT_DONE)
        status =
            cli_find_job(&job, &request, argc, argv) ? answer_for(&job, &options) : EXIT_BAD_INPUT;
    job_free(&job);
    vec_free(&options.confs);
    return status;
}

const struct command whatif_command = {
    "whatif",
    "replay a PyTorch job under other allocator settings or another capacity",
    "usage: cutrace whatif [PATH] [options]\n"
    "\n"
    "Replays the trace through a model of PyTorch's caching allocator, up to its last\n"
    "OOM or its end, and answers fits, does not fit or uncertain. With no --conf it\n"
    "tries the usual settings. For a job of several ranks it takes the first to fail.\n"
    "\n"
    "  --conf SETTINGS  as in PYTORCH_CUDA_ALLOC_CONF, in place of the recorded ones;\n"
    "                   give it again to compare several\n"
    "  --capacity SIZE  the memory of the whole GPU, such as 80G\n"
    "  --json       the same as JSON\n" JOB_OPTIONS_HELP "\n"
    "example: cutrace whatif cutrace-out --conf expandable_segments:True\n",
    run,
};
