#include "tools/whatif/command.h"

#include "tools/common/load.h"
#include "tools/whatif/whatif.h"

#include <stdio.h>

/* Once the start of a run is lost, more of the rest adds time and little else. */
enum { EVENTS_OF_A_WRAPPED_RING = 1000000 };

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
    print_unstyled(&text);

    vec_each (verdict, &findings.verdicts)
        vec_free(&verdict->reason);
    vec_free(&findings.verdicts);
    vec_free(&findings.smallest);
    caveats_free(&findings.caveats);
    vec_free(&questions);
    script_free(&script);
}

int whatif_command(struct job *job, const struct whatif_options *options)
{
    struct trace trace;
    const struct member *member = load_principal(job);
    bool is_loaded = load_member(&trace, member, NULL);
    if (is_loaded)
        answer(&trace, member, options);
    if (is_loaded && job->members.count > 1 && !options->json)
        printf("This is one of the job's %zu processes. %s picks another.\n", job->members.count,
               member_option(job));
    warn_of_damage(&trace, member);
    trace_close(&trace);
    return is_loaded ? EXIT_DONE : EXIT_BAD_INPUT;
}
