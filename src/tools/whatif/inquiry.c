#include "tools/whatif/inquiry.h"

#include "tools/replay/repeats.h"

void inquiry_open(struct inquiry *inquiry, struct trace *trace, uint64_t most_events)
{
    *inquiry = (struct inquiry){.trace = trace, .work_limit = NO_LIMIT};
    request_log_read(&inquiry->log, trace, most_events);
    if (request_log_is_usable(&inquiry->log))
        request_log_find_repeats(&inquiry->log);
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
