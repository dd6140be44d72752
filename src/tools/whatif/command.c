#include "tools/whatif/whatif.h"

#include "tools/common/load.h"

#include <stdio.h>

/* Once the start of a run is lost, more of the rest adds time and little else. */
enum { EVENTS_OF_A_WRAPPED_RING = 1000000 };

/* For the recorded settings, and for the one setting that often needs less. */
static void find_smallest(struct whatif *whatif, const question_list *questions)
{
    progress_show("searching for the smallest GPU", 0, 0);
    vec_each (question, questions)
        if (question == questions->items ||
            (question->conf.expandable && !whatif->log->conf.expandable))
            *vec_push(&whatif->smallest) =
                (struct question){question->conf, smallest_capacity(whatif->log, &question->conf)};
}

static void answer_all(struct trace *trace, const struct member *member,
                       const struct whatif_options *options)
{
    CLEANUP(request_log_free) struct request_log log;
    struct whatif whatif = {.trace = trace, .log = &log};
    progress_show("reading the requests", 0, 0);
    request_log_read(&log, trace, trace_earliest(trace) ? EVENTS_OF_A_WRAPPED_RING : NO_LIMIT);

    AUTO_FREE question_list questions = {0};
    uint64_t capacity = options->capacity ? options->capacity : log.capacity;
    vec_each (conf, &options->confs)
        *vec_push(&questions) = (struct question){*conf, capacity};
    if (!options->confs.count)
        usual_questions(&questions, &log, capacity);
    vec_each (question, &questions) {
        progress_show("replaying settings", whatif.answers.count, questions.count);
        *vec_push(&whatif.answers) = answer_question(&log, *question);
    }
    if (!options->confs.count && !options->capacity)
        find_smallest(&whatif, &questions);
    whatif_add_notes(&whatif, member_went_on(member));
    progress_end();
    (options->json ? whatif_print_json : whatif_print_text)(&whatif);

    vec_each (answer, &whatif.answers)
        text_free(&answer->reason);
    vec_free(&whatif.answers);
    vec_free(&whatif.smallest);
    text_list_free(&whatif.notes);
}

int whatif_command(struct job *job, const struct whatif_options *options)
{
    CLEANUP(trace_close) struct trace trace;
    const struct member *member = load_principal(job);
    bool is_loaded = load_member(&trace, member, NULL);
    if (is_loaded)
        answer_all(&trace, member, options);
    if (is_loaded && job->members.count > 1 && !options->json)
        printf("This is one of the job's %zu processes. %s picks another.\n", job->members.count,
               member_option(job));
    warn_of_damage(&trace, member);
    return is_loaded ? EXIT_DONE : EXIT_BAD_INPUT;
}
