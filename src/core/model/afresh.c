#include "core/model/afresh.h"

#include "core/model/rules.h"

void model_start_afresh(struct model *model)
{
    model->coverage.events = model->allocations_since_failure = 0;
    devices_each (device, model) {
        tensors_begin(model, device);
        watermarks_forget(device);
        steps_free(&device->steps);
        watermarks_observe(model, device);
    }
}
