#include "tools/whatif/inquiry.h"

#include "core/causes/rules.h"
#include "tools/replay/repeats.h"

static void mark_workspaces(struct request_log *log)
{
    AUTO_FREE VEC(uint8_t) kinds = {0}; /* by stack, plus 1 */
    vec_each (entry, &log->entries) {
        if (entry->kind != LOG_ALLOC)
            continue;
        uint32_t stack = log->requests.list.items[entry->operand].stack;
        if (!catalog_stack(log->catalog, stack))
            continue;
        uint8_t *kind = vec_reach(&kinds, stack);
        if (!*kind)
            *kind = 1 + (is_cudnn_workspace(log->catalog, stack) ? LOG_OPTIONAL_ALLOC : LOG_ALLOC);
        entry->kind = (*kind - 1u) % 16;
    }
}

/* Free memory is read when a segment is taken, so in a run that has not come to repeat itself,
 * kernels load unseen after the last one. They are taken to need at most what the readings rose by,
 * and what the job had left. */
static void allow_for_late_kernels(struct request_log *log, const struct model *model)
{
    struct bounds *last = &log->untraced.items[log->untraced.count - 1];
    if (log->failure || !log->has_readings ||
        model->devices[log->device]->steps.series[SERIES_OUTER].count >= 2)
        return;
    uint64_t rise = minus_or_zero(last->least, log->untraced.items->least);
    uint64_t allowance = min_u64(min_u64(rise, USUAL_NEED), (uint64_t)log->margin);
    last->most += allowance;
    log->margin -= (int64_t)allowance;
}

void inquiry_open(struct inquiry *inquiry, struct trace *trace, uint64_t most_events)
{
    *inquiry = (struct inquiry){.trace = trace, .work_limit = NO_LIMIT};
    request_log_read(&inquiry->log, trace, most_events);
    if (request_log_is_usable(&inquiry->log)) {
        mark_workspaces(&inquiry->log);
        allow_for_late_kernels(&inquiry->log, &trace->model);
        request_log_find_repeats(&inquiry->log);
    }
    const struct failure *failure = inquiry->log.failure;
    if (!failure || !is_gpu(failure->profile.device))
        return;
    CLEANUP(situation_free)
    struct situation situation =
        situation_of_failure(&trace->reader.identity, &trace->catalog, failure);
    inquiry->outlook = outlook_of(&situation);
    if (coverage_is_exact(&failure->profile.coverage))
        inquiry->need = situation.need;
}

void inquiry_close(struct inquiry *inquiry)
{
    request_log_free(&inquiry->log);
}

bool inquiry_can_afford_question(const struct inquiry *inquiry)
{
    uint64_t work = FEWEST_REPLAYS * replay_least_work(&inquiry->log);
    return inquiry->work < work / 2 || inquiry->work + work <= inquiry->work_limit;
}

struct outcome inquiry_replay(struct inquiry *inquiry, const struct question *question,
                              uint64_t number)
{
    struct outcome outcome = replay_run(&inquiry->log, question, number);
    inquiry->work += outcome.work;
    return outcome;
}

bool question_is_as_recorded(const struct request_log *log, const struct question *question)
{
    struct question recorded = {log->conf, log->capacity};
    return conf_same_placement(&log->conf, &question->conf) &&
           question->capacity == log->capacity && question->conf.threshold == log->conf.threshold &&
           question_cap(log, question, true) == question_cap(log, &recorded, true);
}
