#include "tools/fit/comparing.h"

#include "base/units.h"
#include "core/stacks/naming.h"
#include "tools/fit/reading.h"
#include "tools/trials/enough.h"

/* Reading a trace takes about 50 bytes for each event. */
enum { MOST_EVENTS = 16000000 };

#define trials_each(trial) \
    for (struct trial * (trial) = trials; (trial) < trials + count; (trial)++)
#define REFUSE(...) (text_add(refusal, __VA_ARGS__), false)

static uint64_t events_in(const struct trial *trial, uint64_t steps)
{
    uint64_t events = trial->trace.model.coverage.events;
    uint64_t finished = steps_finished(&trial_device(trial)->steps);
    double lost = (double)trace_earliest(&trial->trace) / (double)(trial->trace.model.time + 1);
    return steps < finished ? events / finished * steps : (uint64_t)((double)events * (1 - lost));
}

static bool read_all(struct trial *trials, size_t count, uint64_t steps, struct text *refusal)
{
    trials_each (trial) {
        if (events_in(trial, steps) > MOST_EVENTS)
            return REFUSE("The run of size %" PRIu64 " does not settle within the limit of 16 "
                          "million events. Try a shorter one.",
                          trial->size);
    }
    trials_each (trial) {
        trial_clear(trial);
        trial_read(trial, steps);
        if (!request_log_is_usable(&trial->log))
            return REFUSE("The trace of size %" PRIu64 " cannot be replayed: %p.", trial->size,
                          (const void *)&trial->log.problem);
    }
    return true;
}

/* The first steps do, unless a trace has something new after them. A run that was stopped tells
 * nothing past its own last step. */
static bool read_enough(struct trial *trials, size_t count, uint64_t wanted, struct text *refusal)
{
    uint64_t common = UNKNOWN, enough = wanted;
    trials_each (trial) {
        const struct steps *steps = &trial_device(trial)->steps;
        common = trial->was_stopped ? min_u64(common, steps_finished(steps)) : common;
        enough = wanted ? wanted : max_u64(enough, steps_enough(steps));
    }
    if (!common)
        return REFUSE("A run was stopped before it had finished a step.");
    if (!read_all(trials, count, min_u64(enough, common), refusal))
        return false;
    bool has_more = false;
    trials_each (trial)
        has_more |= trial->has_more_later;
    return !has_more || enough >= common || read_all(trials, count, common, refusal);
}

static uint64_t outside_bytes(const struct request_log *log)
{
    uint64_t most = 0;
    vec_each (entry, &log->entries)
        if (entry->kind == LOG_LIBRARY_BYTES)
            most = max_u64(most, log->amounts.items[entry->operand]);
    return most;
}

static bool has_one_update(const struct trial *trial)
{
    const struct steps *steps = &trial_device(trial)->steps;
    uint64_t pass = passes_per_update(steps);
    uint64_t read = trial->step_starts.count;
    if (steps->first_optimizer_time)
        return steps->last_backward && read < 2 * pass;
    return steps->last_backward && trial->was_stopped && !pass && read < steps_enough(steps);
}

bool trials_read(struct trial *trials, size_t count, uint64_t steps, struct text *refusal)
{
    /* A library may take a little more for another kernel. */
    enum { LIBRARY_SLACK = 16 * MIB };
    const struct trial *first = trials, *last = trials + count - 1;
    if (!read_enough(trials, count, steps, refusal))
        return false;
    if (has_one_update(last))
        return REFUSE("The run of size %" PRIu64 " ends before its second optimizer step, the "
                      "first to have the optimizer's state beside the activations.",
                      last->size);
    uint64_t passes_first = trial_device(first)->steps.updates.most_passes;
    uint64_t passes_last = trial_device(last)->steps.updates.most_passes;
    if (passes_last && passes_first > passes_last + passes_last / 8)
        return REFUSE("An optimizer step has %" PRIu64 " passes at size %" PRIu64 " and %" PRIu64
                      " at size %" PRIu64 ", so a larger size is another job. Keep the gradient "
                      "accumulation fixed, at the value that you will use.",
                      passes_first, first->size, passes_last, last->size);
    if (last->log.private_peak)
        return REFUSE("The job uses CUDA graphs, whose private pools cannot be replayed at another "
                      "size.");
    uint64_t least = outside_bytes(&first->log), most = outside_bytes(&last->log);
    if (most > least + LIBRARY_SLACK)
        return REFUSE("Memory outside PyTorch's allocator grows with the size too, from {%s} to "
                      "{%s}, and cannot be replayed.",
                      SIZE(least), SIZE(most));
    return true;
}
