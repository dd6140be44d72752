#include "tools/report/json.h"

#include "core/analysis/balance.h"
#include "core/analysis/libraries.h"
#include "core/report/coverage.h"
#include "core/stacks/naming.h"
#include "tools/input/lost_failure.h"
#include "tools/output/json_values.h"
#include "tools/report/causes_json.h"
#include "tools/report/findings.h"

enum { JSON_VERSION = 1 };

/* Frames recur in thousands of stacks, so each is built once. */
struct encoder {
    const struct identity *identity;
    const struct catalog *catalog;
    json_t **frames;
};

static void begin(const struct json_stream *stream)
{
    fprintf(stream->out, "{\"version\": %d, \"%s\": [", JSON_VERSION, stream->name);
}

void json_stream_add(struct json_stream *stream, json_t *item)
{
    if (!stream->count)
        begin(stream);
    fputs(stream->count++ ? ",\n" : "\n", stream->out);
    json_dumpf(item, stream->out, JSON_REAL_PRECISION(15));
    json_decref(item);
}

void json_stream_end(struct json_stream *stream, json_t *rest)
{
    if (!stream->count)
        begin(stream);
    fputs(rest ? "\n], " : "\n]", stream->out);
    if (rest)
        json_dumpf(rest, stream->out, JSON_EMBED);
    fputs("}\n", stream->out);
    json_decref(rest);
}

static json_t *quantity_or_null(uint64_t value)
{
    return value ? quantity(value) : json_null();
}

static json_t *encode_frame(struct encoder *encoder, const struct frame *frame)
{
    json_t **cached = &encoder->frames[frame - encoder->catalog->frames.items];
    if (!*cached)
        *cached = frame_object(frame);
    return json_incref(*cached);
}

/* Adds the stack and its names to `object`. */
static void set_stack(struct encoder *encoder, json_t *object, uint32_t id)
{
    const struct stack *stack = catalog_stack(encoder->catalog, id);
    struct site_name name = name_site(encoder->catalog, id);
    struct buffer label = {0};
    frame_list frames = {0};
    json_t *list = json_array();
    append_site_name(&label, encoder->catalog, id);
    struct stack_parts parts = frames_merge(&frames, encoder->catalog, id);
    vec_each (frame, &frames)
        json_array_append_new(list, encode_frame(encoder, *frame));
    set(object, "name", json_string(buffer_string(&label)));
    set(object, "user_frame", name.line ? encode_frame(encoder, name.line) : NULL);
    set(object, "call", text_or_null(name.call));
    set(object, "node", text_or_null(name.node));
    set(object, "operator", text_or_null(name.operation));
    set(object, "library", text_or_null(name.library));
    set(object, "stack", list);
    set(object, "stack_truncated", json_boolean(stack && stack->truncated));
    set(object, "waiting_thread_from",
        parts.waiting < frames.count ? quantity(parts.waiting) : NULL);
    set(object, "forward_call_from", parts.forward < frames.count ? quantity(parts.forward) : NULL);
    vec_free(&frames);
    vec_free(&label);
}

static json_t *encode_sites(void *encoder, const site_list *sites, uint64_t now)
{
    json_t *list = json_array();
    vec_each (site, sites) {
        json_t *object = json_object();
        set(object, "bytes", json_integer(site->bytes));
        set(object, "blocks", quantity(site->blocks));
        set(object, "smallest_bytes", site->smallest ? quantity(site->smallest) : NULL);
        set(object, "largest_bytes", site->smallest ? quantity(site->largest) : NULL);
        set(object, "oldest_age", site->blocks ? seconds(now - site->oldest) : NULL);
        set_stack(encoder, object, site->stack);
        json_array_append_new(list, object);
    }
    return list;
}

static json_t *encode_libraries(const struct catalog *catalog, const struct profile *profile)
{
    library_list libraries = libraries_of(catalog, profile);
    json_t *list = json_array();
    vec_each (library, &libraries) {
        json_t *object = json_object();
        set(object, "name", text_or_null(library->name));
        set(object, "bytes", json_integer(library->bytes));
        set(object, "hidden", text_or_null(library->hidden));
        json_array_append_new(list, object);
    }
    vec_free(&libraries);
    return list;
}

static json_t *encode_host(const struct host_state *host)
{
    json_t *object = json_object();
    set(object, "resident_bytes", quantity_or_null(host->resident));
    set(object, "peak_resident_bytes", quantity_or_null(host->peak_resident));
    set(object, "available_bytes", quantity_or_null(host->available));
    set(object, "cgroup_used_bytes", quantity_or_null(host->cgroup_used));
    set(object, "cgroup_limit_bytes", quantity_or_null(host->cgroup_limit));
    set(object, "cgroup_oom_kills", host->cgroup_used ? quantity(host->cgroup_kills) : NULL);
    return object;
}

/* The fields that an OOM and a device's chosen moment share. */
static void set_profile(struct encoder *encoder, json_t *object, const struct profile *profile)
{
    json_t *segments = json_array();
    vec_each (pinned, &profile->pinned) {
        json_t *segment = json_object();
        set(segment, "address", address(pinned->address));
        set(segment, "bytes", quantity(pinned->size));
        set(segment, "stranded_bytes", quantity(pinned->stranded));
        set(segment, "expandable", json_boolean(pinned->is_page));
        set(segment, "sites", encode_sites(encoder, &pinned->sites, profile->time));
        json_array_append_new(segments, segment);
    }
    set(object, "time", seconds(profile->time));
    set(object, "reserved_bytes", quantity(profile->totals.reserved));
    set(object, "stranded_bytes", quantity(profile->totals.stranded));
    set(object, "largest_hole_bytes", quantity(profile->largest_hole));
    set(object, "pending_bytes", quantity(profile->totals.pending));
    set(object, "asleep_bytes", quantity(profile->totals.asleep));
    set(object, "other_bytes",
        profile->coverage.saw_driver ? quantity(profile->totals.other) : NULL);
    set(object, "other_sites", encode_sites(encoder, &profile->other_sites, profile->time));
    set(object, "other_idle_bytes", quantity(profile->totals.other_idle));
    set(object, "libraries", encode_libraries(encoder->catalog, profile));
    set(object, "stranded_segments", segments);
    set(object, "step", quantity_or_null(profile->step));
    set(object, "ranges", text_or_null(profile->ranges));
}

static json_t *encode_failure(struct encoder *encoder, const struct failure *failure)
{
    static const char *const attempts[ATTEMPTS] = {"allocation", "context", "module", "graph",
                                                   "resource",   "launch",  "call"};
    if (!failure)
        return NULL;
    const struct profile *profile = &failure->profile;
    struct balance balance = balance_of(failure);
    json_t *object = json_object();
    set(object, "device", is_gpu(profile->device) ? quantity(profile->device) : NULL);
    set(object, "memory", json_string(memory_kind(profile->device)));
    set(object, "attempt", json_string(attempts[failure->attempt]));
    set(object, "requested_bytes", quantity(failure_request(failure)));
    set(object, "allocated_bytes", quantity(profile->totals.allocated));
    set(object, "capacity_bytes", quantity(balance.capacity));
    set(object, "free_bytes", quantity(balance.free));
    set(object, "rounding_bytes", profile->rounding == UNKNOWN ? NULL : quantity(balance.rounding));
    /* The other keys sum to the capacity without it. */
    if (balance.untraced == UNKNOWN)
        balance.remainder += (int64_t)balance.rounding;
    else
        balance.untraced += balance.rounding;
    set(object, "untraced_bytes", quantity(balance.untraced));
    set(object, "other_processes_bytes", quantity(balance.other_processes));
    set(object, "unexplained_bytes",
        balance.has_remainder ? json_integer(balance.remainder) : NULL);
    set_profile(encoder, object, profile);
    set_stack(encoder, object, failure->stack);
    set(object, "sites", encode_sites(encoder, &profile->sites, profile->time));
    set(object, "host_memory", encode_host(&profile->host));
    set(object, "uses", json_uses(failure->evidence));
    set(object, "inferred_steps", json_steps(failure->evidence));
    struct diagnosis diagnosis;
    diagnose_failure(&diagnosis, encoder->identity, encoder->catalog, failure);
    json_set_diagnosis(object, &diagnosis, profile->time, encode_sites, encoder);
    diagnosis_free(&diagnosis);
    return object;
}

static json_t *encode_extent(uint64_t start, uint64_t size, const char *state)
{
    json_t *object = json_object();
    set(object, "address", address(start));
    set(object, "bytes", quantity(size));
    if (state)
        set(object, "state", json_string(state));
    return object;
}

static json_t *encode_segment(const struct layout *layout, struct block run, size_t *tensor)
{
    json_t *segment = encode_extent(run.address, run.size, NULL), *blocks = json_array();
    uint64_t at = run.address, end = run.address + run.size;
    *tensor = layout_skip_to(layout, *tensor, at);
    for (; *tensor < layout->tensors.count && layout->tensors.items[*tensor].address < end;
         ++*tensor) {
        const struct block *block = &layout->tensors.items[*tensor];
        const char *state = block->role == ROLE_PENDING ? "pending" : "allocated";
        if (block->address > at)
            json_array_append_new(blocks, encode_extent(at, block->address - at, "idle"));
        json_array_append_new(blocks, encode_extent(block->address, block->size, state));
        at = block->address + block->size;
    }
    if (end > at)
        json_array_append_new(blocks, encode_extent(at, end - at, "idle"));
    set(segment, "expandable", json_boolean(run.flags & BLOCK_PAGE));
    set(segment, "blocks", blocks);
    return segment;
}

static json_t *encode_segments(const struct device_view *shown)
{
    if (!shown || !shown->has_layout || shown->profile.totals.stranded == UNKNOWN)
        return NULL;
    json_t *segments = json_array();
    for (size_t segment = 0, tensor = 0; segment < shown->layout.segments.count;) {
        struct block run = layout_next_run(&shown->layout, &segment);
        json_array_append_new(segments, encode_segment(&shown->layout, run, &tensor));
    }
    return segments;
}

static json_t *encode_device(struct encoder *encoder, const struct view *view,
                             const struct device *device, bool with_blocks)
{
    const struct device_facts *facts = &encoder->catalog->devices[device->index];
    const struct failure *failure = view->model->last_failure;
    const struct device_view *shown = NULL;
    vec_each (candidate, &view->devices)
        shown = candidate->profile.device == device->index ? candidate : shown;
    const struct profile *live = shown ? &shown->profile : NULL;
    if (!live && failure && failure->profile.device == device->index)
        live = &failure->profile;

    struct profile peak;
    profile_take(&peak, view->model, device, &device->watermarks[WATERMARK_PEAK]);
    json_t *object = json_object();
    set(object, "index", is_gpu(device->index) ? quantity(device->index) : NULL);
    set(object, "name", text_or_null(facts->name));
    set(object, "uuid", text_or_null(facts->uuid));
    set(object, "capacity_bytes", facts->name ? quantity(facts->capacity) : NULL);
    set(object, "integrated", facts->name ? json_boolean(facts->traits & DEVICE_INTEGRATED) : NULL);
    set(object, "peak_allocated_bytes", quantity(peak.totals.allocated));
    set(object, "peak_reserved_bytes", quantity(device->peak_reserved));
    set(object, "peak_time", seconds(peak.time));
    set(object, "peak_sites", encode_sites(encoder, &peak.sites, peak.time));
    struct evidence *evidence =
        evidence_take(view->model, &peak, &device->watermarks[WATERMARK_PEAK], NULL);
    set(object, "peak_uses", json_uses(evidence));
    set(object, "inferred_steps", json_steps(evidence));
    evidence_free(evidence);
    set(object, "room_bytes", quantity(device_room(view->model, device)));
    set(object, "live_bytes", live ? quantity(live->totals.allocated) : NULL);
    set(object, "live_sites", live ? encode_sites(encoder, &live->sites, live->time) : NULL);
    evidence = shown ? view_evidence(view, shown) : NULL;
    set(object, "live_uses", json_uses(evidence));
    evidence_free(evidence);
    if (live) {
        set_profile(encoder, object, live);
    } else {
        set(object, "other_bytes", NULL);
        set(object, "other_sites", NULL);
    }
    if (with_blocks)
        set(object, "segments", encode_segments(shown));
    profile_free(&peak);
    return object;
}

static void set_coverage(json_t *object, const struct trace *trace, const struct view *view)
{
    struct coverage coverage = trace->model.coverage;
    const char *names[LAYERS];
    json_t *layers = json_array(), *notes = json_array();
    struct buffer caveats = {0};
    coverage.troubles |= view->model->coverage.troubles;
    for (size_t i = 0, count = coverage_layers(&coverage, names); i < count; i++)
        json_array_append_new(layers, json_string(names[i]));
    append_caveats(&caveats, &coverage, "");
    for (const char *line = buffer_string(&caveats); *line; line += strcspn(line, "\n") + 1)
        json_array_append_new(notes, json_stringn(line, strcspn(line, "\n")));
    if (trace->damage)
        json_array_append_new(notes, json_string(trace->damage));
    vec_free(&caveats);
    set(object, "simulated",
        trace->damage && !coverage.events
            ? NULL
            : json_boolean(coverage_has(&coverage, TROUBLE_SIMULATED)));
    set(object, "layers", layers);
    bool is_rough = coverage_has(&coverage, TROUBLE_SNAPSHOT_SIZES) ||
                    coverage_has(&coverage, TROUBLE_SNAPSHOT_GAPS);
    set(object, "exact", json_boolean(coverage_is_exact(&coverage) && !trace->damage && !is_rough));
    set(object, "loss", json_string(loss_name(trace_loss(trace))));
    set(object, "events", quantity(coverage.events));
    set(object, "events_lost", trace->damage ? NULL : quantity(coverage.lost));
    set(object, "recovered_failures", quantity(coverage.recovered));
    set(object, "notes", notes);
}

static json_t *encode_software(const struct catalog *catalog)
{
    static const struct {
        const char *field, *note;
    } plain[] = {{"program", "program"},         {"script", "script"},
                 {"python", "python"},           {"cuda_runtime", "cuda-runtime"},
                 {"cuda_driver", "cuda-driver"}, {"nvidia_driver", "nvidia-driver"}},
      families[] = {{"packages", "package:"}, {"environment", "env:"}};
    json_t *object = json_object();
    for (size_t i = 0; i < COUNT_OF(plain); i++)
        set(object, plain[i].field, text_or_null(catalog_note(catalog, plain[i].note)));
    for (size_t i = 0; i < COUNT_OF(families); i++) {
        json_t *family = json_object();
        vec_each (note, &catalog->notes)
            if (starts_with(note->key, families[i].note))
                set(family, note->key + strlen(families[i].note), json_string(note->value));
        set(object, families[i].field, family);
    }
    return object;
}

static json_t *encode_ranges(const struct annotations *annotations)
{
    json_t *list = json_array();
    vec_each (range, &annotations->names) {
        json_t *object = json_object();
        set(object, "name", json_string(range->name));
        set(object, "times", quantity(range->times));
        set(object, "peak_allocated_bytes", quantity(range->peak_allocated));
        json_array_append_new(list, object);
    }
    return list;
}

json_t *json_process(const struct trace *trace, const struct view *view, bool with_blocks)
{
    const struct identity *identity = &trace->reader.identity;
    struct encoder encoder = {identity, &trace->catalog,
                              memory_zeroed(trace->catalog.frames.count * sizeof(json_t *))};
    json_t *object = json_object(), *devices = json_array();
    set(object, "pid", quantity_or_null(identity->pid));
    set(object, "rank", quantity(identity->rank));
    set(object, "world_size", quantity(identity->world_size));
    set(object, "host", text_or_null(identity->host));
    set(object, "job", json_string(identity->job));
    set(object, "started", date_or_null(identity->start_unix_ns));
    set(object, "start_unix_ns", quantity(identity->start_unix_ns));
    set(object, "start_monotonic_ns", quantity(identity->start_monotonic_ns));
    set(object, "duration", seconds(trace->model.time));
    set(object, "detailed_from", seconds(trace_earliest(trace)));
    set(object, "ended", json_string(ending_name(trace->ending)));
    set_coverage(object, trace, view);
    set(object, "at", json_string(moment_name(view->moment)));
    struct findings findings;
    findings_gather(&findings, trace);
    json_set_diagnosis(object, &findings.diagnosis, trace->model.time, encode_sites, &encoder);
    findings_free(&findings);
    set(object, "software", encode_software(&trace->catalog));
    set(object, "host_memory", encode_host(&view->model->host));
    set(object, "steps", quantity_or_null(trace->model.annotations.steps));
    set(object, "ranges", encode_ranges(&trace->model.annotations));
    set(object, "devices", devices);
    set(object, memory_kind(DEVICE_MANAGED), NULL);
    set(object, memory_kind(DEVICE_PINNED_HOST), NULL);
    devices_each (device, view->model) {
        json_t *encoded = encode_device(&encoder, view, device, with_blocks);
        if (is_gpu(device->index))
            json_array_append_new(devices, encoded);
        else
            set(object, memory_kind(device->index), encoded);
    }
    set(object, "oom_count", quantity(failures_with_lost(trace)));
    set(object, "oom", encode_failure(&encoder, trace->model.last_failure));
    if (trace->model.failure_count > 1)
        set(object, "first_oom", encode_failure(&encoder, trace->model.first_failure));
    for (size_t i = 0; i < trace->catalog.frames.count; i++)
        json_decref(encoder.frames[i]);
    free(encoder.frames);
    return object;
}

json_t *json_history_process(const struct trace *trace)
{
    const struct identity *identity = &trace->reader.identity;
    json_t *object = json_object();
    set(object, "pid", quantity_or_null(identity->pid));
    set(object, "rank", quantity(identity->rank));
    set(object, "started", date_or_null(identity->start_unix_ns));
    set(object, "loss", json_string(loss_name(trace_loss(trace))));
    return object;
}

json_t *json_history_row(const struct identity *identity, const struct history_row *row)
{
    json_t *object = json_object();
    set(object, "time", seconds(row->sample.time));
    set(object, "pid", quantity_or_null(identity->pid));
    set(object, "rank", quantity(identity->rank));
    set(object, "device", quantity(row->device));
    set(object, "allocated_bytes", quantity(row->sample.allocated));
    set(object, "reserved_bytes", quantity(row->sample.reserved));
    set(object, "stranded_bytes", quantity(row->sample.stranded));
    set(object, "largest_hole_bytes", quantity(row->sample.largest_hole));
    set(object, "mark", text_or_null(row_kind_name(row->kind)));
    return object;
}
