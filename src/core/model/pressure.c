/* What surrounds a failure: PyTorch's retries, graph captures, and the job's other processes. */
#include "core/model/rules.h"

enum { MAX_PEERS = 64 };

void pressure_note_pending(const struct model *model, struct device *device)
{
    struct pressure *pressure = &device->pressure;
    const struct ordmap *tensors = model_table(model, TABLE_TENSORS);
    const struct block *block;
    uint64_t largest = 0;
    map_each (block, tensors) {
        if (block->role == ROLE_PENDING && block->device == device->index &&
            block->size > largest) {
            largest = block->size;
            pressure->pending_stack = block->stack;
        }
    }
}

/* Before it tries again PyTorch waits for the pending blocks, so only the first try shows them. */
void on_retry(struct model *model, const struct event *event)
{
    struct device *device = model_device(model, event->device);
    struct pressure *pressure = &device->pressure;
    if (pressure->retrying)
        return;
    pressure->retrying = true;
    pressure->pending = device->pending_bytes;
    if (!device->pending_bytes || device->pending_bytes < event->size / 2)
        return;
    pressure->delays++;
    pressure->most_pending = max_u64(pressure->most_pending, device->pending_bytes);
    /* The search visits every block, so it grows rarer as it repeats. */
    if (!(pressure->delays & (pressure->delays - 1)))
        pressure_note_pending(model, device);
}

void on_capture(struct model *model, const struct event *event)
{
    if (event->kind == EVENT_CAPTURE_BEGIN)
        model->captures++;
    else
        model->captures -= model->captures > 0;
}

void on_device_sample(struct model *model, const struct event *event)
{
    struct device *device = model->devices[event->device];
    if (!device)
        return;
    struct totals totals = device_totals(device);
    uint64_t used = event->capacity - min_u64(event->free_bytes, event->capacity);
    device->pressure.sampled = true;
    device->pressure.untraced = used - min_u64(used, totals_traced(&totals));
}

void on_peer(struct model *model, const struct event *event)
{
    if (model->peers.count < MAX_PEERS)
        *vec_push(&model->peers) =
            (struct peer){event->address, event->rank_plus_one - 1, event->size, event->is_listed};
}
