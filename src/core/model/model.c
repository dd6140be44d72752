#include "core/model/rules.h"

#include "core/model/nursery.h"
#include "core/model/timeline.h"

enum { RECORDER_INTERVALS = 128 };

void model_init(struct model *model, struct catalog *catalog)
{
    *model = (struct model){.catalog = catalog,
                            .undos.item_size = sizeof(struct undo),
                            .interval_width = 1,
                            .interval_limit = RECORDER_INTERVALS};
    for (size_t i = 0; i < TABLES; i++)
        model->tables[i].item_size =
            i == TABLE_TENSORS ? sizeof(struct block) : sizeof(struct region);
}

struct device *model_add_device(struct model *model, uint16_t index)
{
    model->devices[index] = memory_zeroed(sizeof(struct device));
    model->devices[index]->index = index;
    model->device_limit = max_u64(model->device_limit, index + 1u);
    return model->devices[index];
}

static void on_definition(struct model *model, const struct event *event, const uint8_t *payload)
{
    catalog_apply(model->catalog, event, payload);
    if (event->kind == EVENT_FRAME)
        *(event->flags & FLAG_PYTHON ? &model->coverage.saw_python : &model->coverage.saw_native) =
            true;
}

static void on_status(struct model *model, const struct event *event, const uint8_t *payload)
{
    (void)payload;
    if (event->kind == EVENT_LOST)
        model->coverage.lost += event->size;
    else if (event->kind == EVENT_TROUBLE)
        model->coverage.troubles |= event->troubles;
    else
        model->exited = true;
}

static void on_host_sample(struct model *model, const struct event *event, const uint8_t *payload)
{
    struct cursor kills = cursor_over(payload, event->payload_size);
    struct host_state before = model->host;
    model->host =
        (struct host_state){.resident = event->resident,
                            .peak_resident = max_u64(model->host.peak_resident, event->resident),
                            .available = event->available,
                            .cgroup_used = event->address,
                            .cgroup_limit = event->size,
                            .cgroup_kills = cursor_varint(&kills)};
    if (before.cgroup_used && model->host.cgroup_kills > before.cgroup_kills) {
        model->host_kills += model->host.cgroup_kills - before.cgroup_kills;
        model->host_kill_time = event->time;
    }
}

static model_rule *const rules[EVENT_KINDS] = {
    [EVENT_TENSOR_ALLOC] = on_tensor_alloc,
    [EVENT_TENSOR_FREE] = on_tensor_free,
    [EVENT_WAIT] = on_wait,
    [EVENT_WAIT_DONE] = on_wait_done,
    [EVENT_ALLOC] = on_alloc,
    [EVENT_FREE] = on_free,
    [EVENT_UNDO] = on_undo,
    [EVENT_POOL] = on_pool,
    [EVENT_POOL_DESTROY] = on_pool_destroy,
    [EVENT_CONTEXT_END] = on_context_end,
    [EVENT_HANDLE_CREATE] = on_handle_create,
    [EVENT_HANDLE_RETAIN] = on_handle_retain,
    [EVENT_HANDLE_RELEASE] = on_handle_release,
    [EVENT_MAP] = on_map,
    [EVENT_UNMAP] = on_unmap,
    [EVENT_RETRY] = on_retry,
    [EVENT_FAILURE] = on_failure,
    [EVENT_DEVICE_SAMPLE] = on_device_sample,
    [EVENT_PEER] = on_peer,
    [EVENT_CAPTURE_BEGIN] = on_capture,
    [EVENT_CAPTURE_END] = on_capture,
    [EVENT_STEP] = on_step,
    [EVENT_RANGE] = on_range,
    [EVENT_HOST_SAMPLE] = on_host_sample,
    [EVENT_LOST] = on_status,
    [EVENT_TROUBLE] = on_status,
    [EVENT_EXIT] = on_status,
    [EVENT_FRAME] = on_definition,
    [EVENT_SYMBOL] = on_definition,
    [EVENT_STACK] = on_definition,
    [EVENT_NOTE] = on_definition,
    [EVENT_DEVICE] = on_definition,
};

void model_apply(struct model *model, const struct event *event, const uint8_t *payload)
{
    if (event->time >= model->interval_end)
        timeline_advance(model, event->time);
    if (model->open_failures)
        failures_follow(model, event);
    count_event(model, event);
    if (rules[event->kind])
        rules[event->kind](model, event, payload);
    if (event->kind == EVENT_TENSOR_ALLOC || event->kind == EVENT_ALLOC ||
        event->kind == EVENT_HANDLE_CREATE) {
        follow_allocation(model, event);
    }
}

size_t model_apply_all(struct model *model, struct nursery *nursery, const decoded_list *events,
                       uint64_t until)
{
    for (size_t done = 0;; done++) {
        done = tensors_apply_run(model, nursery, events, done, until);
        if (done == events->count || events->items[done].event.time > until)
            return done;
        model_apply(model, &events->items[done].event, events->items[done].payload);
    }
}

void model_describe_free(const struct model *model, struct event *event)
{
    if (event->kind != EVENT_TENSOR_FREE && event->kind != EVENT_FREE)
        return;
    enum table table = event->kind == EVENT_FREE ? TABLE_DIRECT : TABLE_TENSORS;
    const struct block *block = model->nursery && table == TABLE_TENSORS
                                    ? nursery_find(model->nursery, event->address)
                                    : NULL;
    block = block ? block : ordmap_find(&model->tables[table], event->address);
    if (!block && table == TABLE_TENSORS)
        block = ordmap_find(&model->tables[TABLE_ASLEEP], event->address);
    if (!block)
        return;
    event->stack = block->stack;
    if (event->kind == EVENT_FREE) {
        event->size = block->size;
        event->device = block->device;
        event->owner = block->owner;
    }
}

void model_free(struct model *model)
{
    for (size_t i = 0; i < TABLES; i++)
        ordmap_clear(&model->tables[i]);
    ordmap_clear(&model->undos);
    devices_each (device, model) {
        watermarks_forget(device);
        steps_free(&device->steps);
        free(device);
    }
    vec_free(&model->peers);
    failures_free(model);
    annotations_free(&model->annotations);
}
