#include "core/analysis/summary.h"

#include "core/model/profile.h"
#include "core/stacks/naming.h"

static uint64_t peak_of(const struct device *device)
{
    return device->watermarks[WATERMARK_PEAK].totals.allocated;
}

const struct device *principal_device(const struct model *model)
{
    if (model->last_failure && is_gpu(model->last_failure->profile.device))
        return model->devices[model->last_failure->profile.device];
    const struct device *fullest = NULL;
    devices_each (device, model)
        if (is_gpu(device->index) && (!fullest || peak_of(device) > peak_of(fullest)))
            fullest = device;
    return fullest;
}

struct summary summarize(const struct model *model)
{
    const struct device *device = principal_device(model);
    /* The summary must hold if the process is killed before the next. */
    uint64_t failures = model->failure_count;
    const struct failure *failure = failure_in_doubt(model, &failures);
    failure = failure ? failure : model->last_failure;
    struct summary summary = {.time = model->time,
                              .events = model->coverage.events,
                              .exited = model->exited,
                              .device = device ? device->index : UNKNOWN,
                              .peak_allocated = device ? peak_of(device) : UNKNOWN,
                              .peak_reserved = device ? device->peak_reserved : UNKNOWN,
                              .failures = failures,
                              .host_kill_time = model->host_kill_time,
                              .loss = coverage_loss(&model->coverage)};
    CLEANUP(text_free) struct text site = {0};
    if (failure) {
        summary.failure_time = failure->profile.time;
        summary.requested = failure_request(failure);
        summary.allocations_since = model->allocations_since_failure;
        text_site_name(&site, model->catalog, failure->stack);
    }
    summary.failure_site = memory_printf("%.*s", NAME_LIMIT, text_string(&site));
    return summary;
}
