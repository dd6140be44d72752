#include "recorder/hooks/cuda/failures.h"

#include "base/wakeup.h"
#include "recorder/hooks/pool_sizes.h"
#include "recorder/hooks/torch/allocator.h"
#include "recorder/record/crash.h"
#include "recorder/record/facts.h"
#include "recorder/record/lifecycle.h"
#include "recorder/record/oom_report.h"
#include "recorder/shared/record.h"
#include "recorder/shared/state.h"
#include "recorder/stacks/stacks.h"

/* How long after a failure its retry, or the look-up of its text, may come. */
enum { RECENT_MILLISECONDS = 1000 };

PER_THREAD struct last_failure last_failure;

static uint32_t milliseconds_now(void)
{
    return (uint32_t)(now_ns() / MILLISECONDS(1)) | 1;
}

static bool failed_recently(void)
{
    return last_failure.returned_at &&
           milliseconds_now() - last_failure.returned_at <= RECENT_MILLISECONDS;
}

void failure_forget(void)
{
    last_failure = (struct last_failure){0};
}

void failure_record(struct event event, uint32_t key)
{
    event.kind = EVENT_FAILURE;
    /* The model knows how PyTorch retries. Any other caller may have a way of its own. */
    event.flags |= event.flags & FLAG_TORCH ? 0 : FLAG_PENDING;
    pools_refresh();
    crash_watch(oom_record(event));
    torch_expect_exception();
    last_failure = (struct last_failure){key, milliseconds_now()};
}

void failure_record_sizeless(enum attempt attempt, int device, uint32_t key)
{
    nesting.records++;
    if (!settings_allow(PART_DRIVER) || !recorder_start())
        return;
    struct event event = {.device = device < 0 ? current_device() : (uint16_t)device};
    facts_describe_device(event.device);
    event.address = attempt;
    event.stack = stacks_capture_failure();
    failure_record(event, key);
}

void failure_see_result(int result, enum attempt attempt, int device, uint32_t key)
{
    if (result == CUDA_OUT_OF_MEMORY) {
        failure_record_sizeless(attempt, device, key);
    } else if (result == CUDA_OK && key == last_failure.key && recorder_is_active()) {
        record((struct event){.kind = EVENT_OUTCOME, .outcome = OUTCOME_SUCCEEDED});
        failure_forget();
    } else if (last_failure.key && !failed_recently()) {
        failure_forget();
    }
}

int call_needing_memory(struct call *call, enum attempt attempt, int device)
{
    uint32_t records = nesting.records;
    int result = call_real(call);
    if (nesting.records == records)
        failure_see_result(result, attempt, device, call_key(call));
    return result;
}

/* PyTorch asks only in order to raise the error. Others also log one that they get past, or list
 * every error's text, so their asking tells nothing. */
void failure_see_error_text(const void *caller)
{
    if (!is_in_torch_library(caller))
        return;
    if (!failed_recently())
        failure_record_sizeless(ATTEMPT_CALL, CURRENT_DEVICE, 0);
    if (last_failure.returned_at && recorder_is_active())
        oom_raised();
    failure_forget();
}
