#include "tools/whatif/whatif.h"

#include "tools/common/load.h"

#include <stdio.h>

/* Once the start of a run is lost, more of the rest adds time and little else. */
enum { EVENTS_OF_A_WRAPPED_RING = 1000000 };

/* With no options the command asks much, and has about two seconds for it: for this many events,
 * and for this much work, in entries replayed. A question of the user's own may take longer. */
enum { MOST_EVENTS_UNASKED = 3000000, WORK_UNASKED = 24000000 };
/* It takes longer to reach the end of a long trace, and less can be shown from there. */
enum { WORK_FROM_MID_RUN = 18000000 };
enum { SEARCH_UNASKED = 1000000, SEARCH_ASKED = 40000000 };

static uint64_t events_to_read(const struct trace *trace, bool is_asked)
{
    const struct failure *failure = trace->model.last_failure;
    uint64_t events = (failure ? &failure->profile.coverage : &trace->model.coverage)->events;
    bool is_too_long = !is_asked && events > MOST_EVENTS_UNASKED;
    return trace_earliest(trace) || is_too_long ? EVENTS_OF_A_WRAPPED_RING : NO_LIMIT;
}

/* For the recorded settings, and for the one setting that often needs less. */
static void find_smallest(struct whatif *whatif, struct inquiry *inquiry,
                          const question_list *questions)
{
    progress_show("searching for the smallest GPU", 0, 0);
    uint64_t half_way = inquiry->work + minus_or_zero(inquiry->work_limit, inquiry->work) / 2;
    *vec_push(&whatif->smallest) = smallest_capacity(inquiry, &questions->items->conf, half_way);
    vec_each (question, questions)
        if (question->conf.expandable && !whatif->log->conf.expandable)
            *vec_push(&whatif->smallest) =
                smallest_capacity(inquiry, &question->conf, inquiry->work_limit);
}

static void answer_all(struct trace *trace, const struct member *member,
                       const struct whatif_options *options)
{
    CLEANUP(inquiry_close) struct inquiry inquiry;
    const struct request_log *log = &inquiry.log;
    struct whatif whatif = {.trace = trace, .log = log, .outlook = &inquiry.outlook};
    bool is_asked = options->confs.count || options->capacity;
    progress_show("reading the requests", 0, 0);
    inquiry_open(&inquiry, trace, events_to_read(trace, is_asked));
    inquiry.work_limit = is_asked ? NO_LIMIT : log->is_wrapped ? WORK_FROM_MID_RUN : WORK_UNASKED;
    inquiry.search_budget =
        is_asked ? SEARCH_ASKED / max_u64(options->confs.count, 4) : SEARCH_UNASKED;

    AUTO_FREE question_list questions = {0};
    uint64_t capacity = options->capacity ? options->capacity : log->capacity;
    vec_each (conf, &options->confs)
        *vec_push(&questions) = (struct question){*conf, capacity};
    if (!options->confs.count)
        usual_questions(&questions, log, capacity);
    vec_each (question, &questions) {
        progress_show("replaying settings", whatif.answers.count, questions.count);
        *vec_push(&whatif.answers) = answer_question(&inquiry, *question);
    }
    if (!is_asked)
        find_smallest(&whatif, &inquiry, &questions);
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
