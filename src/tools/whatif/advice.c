#include "tools/whatif/advice.h"

#include "tools/whatif/answer.h"

static void set_kind(struct advice *advice, enum advice_kind kind, const char *reason)
{
    advice->kind = kind;
    advice->reason.count = 0;
    buffer_printf(&advice->reason, "%s", reason);
}

/* One setting that fits outranks any doubt, and one doubt any number that do not fit. */
static void take_verdict(struct advice *advice, struct verdict *verdict)
{
    if (verdict->is_advised) {
        struct advised_setting *setting = vec_push(&advice->settings);
        *setting = (struct advised_setting){.margin = (uint64_t)verdict->margin};
        conf_format(&setting->conf, &verdict->question.conf);
        set_kind(advice, ADVICE_FITS, "");
    } else if (verdict->answer == ANSWER_DOES_NOT_FIT) {
        if (advice->kind == ADVICE_NOT_TRIED)
            set_kind(advice, ADVICE_DOES_NOT_FIT, buffer_string(&verdict->reason));
    } else if (advice->kind == ADVICE_NOT_TRIED || advice->kind == ADVICE_DOES_NOT_FIT) {
        set_kind(advice, ADVICE_UNCERTAIN, buffer_string(&verdict->reason));
    }
}

static bool is_against_fragmentation(const struct script *script, const struct conf *conf)
{
    return (conf->expandable || conf->max_split != NO_LIMIT) &&
           !conf_same_placement(conf, &script->conf);
}

void advice_seek(struct advice *advice, struct trace *trace, uint64_t event_budget)
{
    *advice = (struct advice){0};
    const struct failure *failure = trace->model.last_failure;
    if (!failure || !(failure->flags & (FLAG_TORCH | FLAG_TENSOR))) {
        set_kind(advice, ADVICE_NOT_TRIED, "no request of PyTorch's allocator failed last");
        return;
    }
    set_kind(advice, ADVICE_NOT_TRIED, "this PyTorch has no other setting to try");
    struct script script;
    question_list questions = {0};
    script_read(&script, trace, event_budget);
    script.effort = FEWEST_TRIALS * event_budget;
    verdict_usual_questions(&questions, &script, &trace->catalog, script.capacity);
    vec_each (question, &questions) {
        /* Without the run's start, those after the first can only be ruled out. */
        if (!is_against_fragmentation(&script, &question->conf) ||
            (script.is_wrapped &&
             (advice->kind == ADVICE_FITS || advice->kind == ADVICE_UNCERTAIN)))
            continue;
        struct verdict verdict = verdict_reach(&script, &trace->catalog, *question);
        take_verdict(advice, &verdict);
        vec_free(&verdict.reason);
    }
    vec_free(&questions);
    script_free(&script);
}

void advice_free(struct advice *advice)
{
    vec_each (setting, &advice->settings)
        vec_free(&setting->conf);
    vec_free(&advice->settings);
    vec_free(&advice->reason);
}
