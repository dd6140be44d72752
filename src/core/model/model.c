/* The model's life, and the tables that give each kind of event its rule. */
#include "core/model/model.h"

#include "core/model/nursery.h"
#include "core/model/rules.h"
#include "core/model/timeline.h"

enum { RECORDER_INTERVALS = 128 };

void model_init(struct model *model, struct catalog *catalog)
{
    *model = (struct model){.catalog = catalog,
                            .nursery = nursery_new(),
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

static void on_status(struct model *model, const struct event *event)
{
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
    [EVENT_DEVICE_SAMPLE] = on_device_sample,
    [EVENT_PEER] = on_peer,
    [EVENT_CAPTURE_BEGIN] = on_capture,
    [EVENT_CAPTURE_END] = on_capture,
    [EVENT_STEP] = on_step,
    [EVENT_HOLDER] = on_holder,
    [EVENT_WALK] = on_walk,
    [EVENT_LOST] = on_status,
    [EVENT_TROUBLE] = on_status,
    [EVENT_EXIT] = on_status,
};

static payload_rule *const payload_rules[EVENT_KINDS] = {
    [EVENT_FAILURE] = on_failure,         [EVENT_RANGE] = on_range,
    [EVENT_HOST_SAMPLE] = on_host_sample, [EVENT_FRAME] = on_definition,
    [EVENT_SYMBOL] = on_definition,       [EVENT_STACK] = on_definition,
    [EVENT_LABEL] = on_definition,        [EVENT_NOTE] = on_definition,
    [EVENT_DEVICE] = on_definition,
};

void model_apply(struct model *model, const struct event *event, const uint8_t *payload)
{
    ASSERT(event->kind < EVENT_KINDS && event->device < MAX_DEVICES);
    if (event->time >= model->interval_end)
        timeline_advance(model, event->time);
    if (model->open_failures)
        failures_follow(model, event);
    begin_event(model, event);
    if (rules[event->kind])
        rules[event->kind](model, event);
    else if (payload_rules[event->kind])
        payload_rules[event->kind](model, event, payload);
}

void model_apply_all(struct model *model, const struct event *events,
                     const uint8_t *const *payloads, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        if (!model->open_failures)
            i += tensors_apply(model, events + i, count - i);
        if (i < count)
            model_apply(model, &events[i], payloads[i]);
    }
}

void model_announce(const struct model *model, block_notice *notice, void *context)
{
    for (enum table table = 0; table < COUNTED_TABLES; table++) {
        const struct ordmap *blocks = model_table(model, table);
        const struct block *block;
        map_each (block, blocks)
            if (!(block->flags & BLOCK_ADOPTED))
                notice(context, block);
    }
}

void model_observe(struct model *model, const struct observer *observer)
{
    model_table(model, TABLE_TENSORS); /* empties the nursery, which an observed model never uses */
    model->observer = observer;
}

void model_replace(struct model *model, const struct model *restored)
{
    const struct observer *observer = model->observer;
    bool has_new_failure = restored->failure_count > model->failure_count;
    if (observer)
        model_announce(model, observer->removed, observer->context);
    model_free(model);
    *model = *restored;
    model->observer = observer;
    if (observer)
        model_announce(model, observer->added, observer->context);
    if (observer && has_new_failure && model->last_failure)
        observer->failed(observer->context, model->last_failure);
}

void model_continue_as(struct model *model, struct model *later)
{
    timeline_prepend(later, model);
    later->catalog = model->catalog;
    model_replace(model, later);
}

void model_wait_until(struct model *model, uint64_t time)
{
    model->time = max_u64(model->time, time);
}

void model_note_damage(struct model *model, enum loss loss)
{
    model->coverage.damage = max_u64(model->coverage.damage, loss);
}

void model_skip_steps(struct model *model)
{
    model->lacks_steps = true;
}

void model_start_here(struct model *model)
{
    model->coverage.events = model->allocations_since_failure = 0;
    devices_each (device, model) {
        tensors_begin(model, device);
        watermarks_forget(device);
        steps_free(&device->steps);
        watermarks_observe(model, device);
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
    free(model->nursery);
    vec_free(&model->peers);
    failures_free(model);
    annotations_free(&model->annotations);
}
