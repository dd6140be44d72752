#include "tools/whatif/advice.h"

#include "tools/whatif/answer.h"

static void set_kind(struct advice *advice, enum advice_kind kind, const char *reason)
{
    advice->kind = kind;
    advice->reason.count = 0;
    buffer_printf(&advice->reason, "%s", reason);
}

static void take_answer(struct advice *advice, const struct answer *answer)
{
    enum advice_kind kind = answer->fit == FIT_NO ? ADVICE_DOES_NOT_FIT : ADVICE_UNCERTAIN;
    if (answer->is_advised) {
        struct advised_setting *setting = vec_push(&advice->settings);
        *setting = (struct advised_setting){.margin = (uint64_t)answer->margin};
        conf_format(&setting->conf, &answer->question.conf);
        set_kind(advice, ADVICE_FITS, "");
    } else if (kind > advice->kind) {
        set_kind(advice, kind, text_string(&answer->reason));
    }
}

static bool is_against_fragmentation(const struct request_log *log, const struct conf *conf)
{
    return (conf->expandable || conf->max_split != NO_LIMIT) &&
           !conf_same_placement(conf, &log->conf);
}

void advice_seek(struct advice *advice, struct trace *trace, uint64_t event_budget)
{
    *advice = (struct advice){0};
    const struct failure *failure = trace->model.last_failure;
    if (!failure || !failure_is_pytorchs(failure)) {
        set_kind(advice, ADVICE_NOT_TRIED, "no request of PyTorch's allocator failed last");
        return;
    }
    set_kind(advice, ADVICE_NOT_TRIED, "this PyTorch has no other setting to try");
    CLEANUP(request_log_free) struct request_log log;
    AUTO_FREE question_list questions = {0};
    request_log_read(&log, trace, event_budget);
    log.entry_budget = FEWEST_REPLAYS * event_budget;
    usual_questions(&questions, &log, log.capacity);
    vec_each (question, &questions) {
        /* Without the run's start, only the first, expandable_segments, can be shown to fit. */
        if (!is_against_fragmentation(&log, &question->conf) ||
            (log.is_wrapped && advice->kind >= ADVICE_UNCERTAIN))
            continue;
        struct answer answer = answer_question(&log, *question);
        take_answer(advice, &answer);
        text_free(&answer.reason);
    }
}

void advice_free(struct advice *advice)
{
    vec_each (setting, &advice->settings)
        vec_free(&setting->conf);
    vec_free(&advice->settings);
    vec_free(&advice->reason);
}
