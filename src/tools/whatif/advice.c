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
    enum advice_kind kind = answer->fit == FIT_NO        ? ADVICE_DOES_NOT_FIT
                            : answer->fit == FIT_FURTHER ? ADVICE_GETS_FURTHER
                                                         : ADVICE_UNCERTAIN;
    if (answer->is_advised) {
        struct advised_setting *setting = vec_push(&advice->settings);
        *setting = (struct advised_setting){.margin = (uint64_t)answer->margin};
        conf_format(&setting->conf, &answer->question.conf);
        set_kind(advice, ADVICE_FITS, "");
    } else if (kind > advice->kind) {
        set_kind(advice, kind, "");
        if (kind == ADVICE_GETS_FURTHER) {
            buffer_printf(&advice->reason, "with ");
            conf_format(&advice->reason, &answer->question.conf);
            buffer_printf(&advice->reason, ", ");
        }
        buffer_printf(&advice->reason, "%s", text_string(&answer->reason));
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
    CLEANUP(inquiry_close) struct inquiry inquiry;
    struct request_log *log = &inquiry.log;
    AUTO_FREE question_list questions = {0};
    inquiry_open(&inquiry, trace, event_budget);
    log->entry_budget = FEWEST_REPLAYS * event_budget;
    usual_questions(&questions, log, log->capacity);
    vec_each (question, &questions) {
        /* Without the run's start, only the first, expandable_segments, can be shown to fit. */
        if (!is_against_fragmentation(log, &question->conf) ||
            (log->is_wrapped && advice->kind >= ADVICE_UNCERTAIN))
            continue;
        struct answer answer = answer_question(&inquiry, *question);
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
