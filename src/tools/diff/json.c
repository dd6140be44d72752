#include "tools/diff/output.h"

#include "core/report/coverage.h"
#include "tools/output/json_values.h"

static const char *const side_keys[SIDES] = {"before", "after"};

static json_t *encode_stack(const struct catalog *catalog, uint32_t stack)
{
    AUTO_FREE frame_list frames = {0};
    json_t *list = json_array();
    frames_merge(&frames, catalog, stack);
    vec_each (frame, &frames)
        json_array_append_new(list, frame_object(*frame));
    return list;
}

static json_t *encode_change(const struct change *change, size_t prefix)
{
    json_t *object = json_object();
    set(object, "name",
        change->name.plain.count ? json_string(text_string(&change->name) + prefix) : NULL);
    set(object, "growth_bytes", json_integer(growth_of(change->bytes)));
    set(object, "before_bytes", json_integer((json_int_t)change->bytes[BEFORE]));
    set(object, "after_bytes", json_integer((json_int_t)change->bytes[AFTER]));
    set(object, "before_blocks", quantity(change->blocks[BEFORE]));
    set(object, "after_blocks", quantity(change->blocks[AFTER]));
    return object;
}

static json_t *encode_part(const struct process_change *change, const struct change *part)
{
    enum side side = growth_of(part->bytes) < 0 ? BEFORE : AFTER;
    const struct catalog *catalog = &change->traces[side].catalog;
    AUTO_FREE package_list packages = setup_on_stack(&change->setup, catalog, part->stacks[side]);
    json_t *object = encode_change(part, strlen(" -> ")),
           *names = set_list(object, "changed_packages");
    vec_each (package, &packages)
        json_array_append_new(names, json_string((*package)->name));
    set(object, "stack", encode_stack(catalog, part->stacks[side]));
    return object;
}

static json_t *encode_changes(const struct process_change *change, const change_list *changes)
{
    json_t *list = json_array();
    vec_each (function, changes) {
        json_t *object = encode_change(&function->total, 0), *parts = set_list(object, "parts");
        vec_each (part, &function->parts)
            json_array_append_new(parts, encode_part(change, part));
        json_array_append_new(list, object);
    }
    return list;
}

static json_t *encode_device(const struct process_change *change,
                             const struct device_change *device)
{
    json_t *object = json_object();
    for (enum side side = BEFORE; side < SIDES; side++) {
        const struct device *own = device->devices[side];
        json_t *figures = json_object();
        set(figures, "index", own && is_gpu(own->index) ? quantity(own->index) : NULL);
        set(figures, "peak_allocated_bytes", quantity(device->peak[side]));
        set(figures, "peak_reserved_bytes", quantity(device->peak_reserved[side]));
        set(figures, "other_bytes", quantity(device->other[side]));
        set(object, side_keys[side], figures);
    }
    set(object, "comparable", json_boolean(device->is_comparable));
    set(object, "growth_bytes", json_integer(growth_of(device->peak)));
    set(object, "sites", encode_changes(change, &device->sites));
    set(object, "other_sites",
        device->other[AFTER] == UNKNOWN ? NULL : encode_changes(change, &device->other_sites));
    return object;
}

static json_t *encode_member(const struct member *member)
{
    json_t *object = json_object();
    AUTO_FREE char *path = printable_copy(member->path);
    set(object, "path", json_string(path));
    set(object, "job", json_string(member->identity.job));
    set(object, "rank", quantity(member->identity.rank));
    set(object, "pid", quantity(member->identity.pid));
    set(object, "started", date_or_null(member->identity.start_unix_ns));
    return object;
}

static json_t *encode_run(const struct member *member, const struct trace *trace)
{
    static const char *const bounds[] = {
        [BOUND_EXACT] = "exact", [BOUND_LOWER] = "lower_bound", [BOUND_NONE] = "uncertain"};
    const struct failure *failure = trace->model.last_failure;
    json_t *object = encode_member(member);
    set(object, "simulated", json_boolean(coverage_has(&trace->model.coverage, TROUBLE_SIMULATED)));
    set(object, "ended", json_string(ending_name(trace->ending)));
    set(object, "peak", json_string(bounds[peak_bound(trace)]));
    set(object, "loss", json_string(loss_name(trace_loss(trace))));
    set(object, "oom_count", quantity(failures_with_lost(trace)));
    set(object, "requested_bytes", failure ? quantity(failure_request(failure)) : NULL);
    return object;
}

static json_t *encode_setup(const setup_list *setup)
{
    static const char *const kinds[] = {
        [SETUP_PLATFORM] = "platform", [SETUP_SETTING] = "setting", [SETUP_PACKAGE] = "package"};
    json_t *list = json_array();
    vec_each (change, setup) {
        json_t *object = add_object(list);
        set(object, "kind", json_string(kinds[change->kind]));
        set(object, "name", json_string(change->name));
        for (enum side side = BEFORE; side < SIDES; side++)
            set(object, side_keys[side],
                change->values[side] ? json_string(change->values[side]) : NULL);
    }
    return list;
}

json_t *diff_json_process(const struct process_change *change, bool is_new)
{
    json_t *object = json_object(), *devices = json_array();
    for (enum side side = BEFORE; side < SIDES; side++)
        set(object, side_keys[side], encode_run(change->members[side], &change->traces[side]));
    set(object, "new", json_boolean(is_new));
    set(object, "changes", encode_setup(&change->setup));
    set(object, "devices", devices);
    set(object, memory_kind(DEVICE_MANAGED), NULL);
    set(object, memory_kind(DEVICE_PINNED_HOST), NULL);
    vec_each (device, &change->devices) {
        if (is_gpu(device->index))
            json_array_append_new(devices, encode_device(change, device));
        else
            set(object, memory_kind(device->index), encode_device(change, device));
    }
    return object;
}

static json_t *encode_caveats(const struct gate *gate, bool warnings)
{
    CLEANUP(text_list_free) text_list texts = {0};
    vec_each (caveat, &gate->caveats)
        if (caveat->is_warning == warnings)
            append_caveat(text_list_add(&texts), gate, caveat);
    return encode_texts(&texts);
}

static json_t *encode_gate(const struct gate *gate)
{
    static const char *const results[] = {[GATE_PASS] = "pass",
                                          [GATE_UNDECIDED] = "undecided",
                                          [GATE_OVER] = "over",
                                          [GATE_OUT_OF_MEMORY] = "oom"};
    if (gate->limit == UNKNOWN)
        return NULL;
    return json_pack("{s:o,s:s}", "max_growth_bytes", quantity(gate->limit), "result",
                     results[gate->result]);
}

void diff_json_end(struct json_stream *stream, const struct rank_pairs *ranks,
                   const struct gate *gate)
{
    json_t *object = json_object(), *dropped = set_list(object, "only_before");
    vec_each (member, &ranks->dropped)
        json_array_append_new(dropped, encode_member(*member));
    set(object, "growth_bytes", gate->has_growth ? json_integer(gate->growth) : NULL);
    set(object, "gate", encode_gate(gate));
    set(object, "warnings", encode_caveats(gate, true));
    set(object, "notes", encode_caveats(gate, false));
    json_stream_end(stream, object);
}
