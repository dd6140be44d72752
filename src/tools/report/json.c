#include "tools/report/json.h"

#include "core/analysis/libraries.h"
#include "core/report/coverage.h"
#include "tools/output/json_values.h"
#include "tools/report/json_parts.h"

static void set_sites(struct encoder *encoder, json_t *parent, const char *key,
                      const site_list *sites, uint64_t now)
{
    if (encoder->is_abridged)
        return;
    json_t *list = set_list(parent, key);
    CLEANUP(callers_free) struct caller_finder finder = callers_among(encoder->catalog, sites);
    vec_each (site, sites) {
        json_t *object = add_object(list);
        set(object, "bytes", json_integer(site->bytes));
        set(object, "blocks", quantity(site->blocks));
        set(object, "smallest_bytes", quantity_or_null(site->smallest));
        set(object, "largest_bytes", site->smallest ? quantity(site->largest) : NULL);
        set(object, "oldest_age", site->blocks ? seconds(now - site->oldest) : NULL);
        set_stack(encoder, object, site->stack);
        set_callers(encoder, object, callers_of(&finder, site->stack));
    }
}

/* For the sites of allocated memory, which have shapes. */
static void set_tensor_sites(struct encoder *encoder, json_t *parent, const char *key,
                             const struct profile *profile, const struct evidence *evidence)
{
    set_sites(encoder, parent, key, &profile->sites, profile->time);
    set_site_shapes(json_object_get(parent, key), encoder->catalog, &profile->sites, evidence);
}

static json_t *encode_remarks(const remark_list *remarks)
{
    json_t *list = json_array();
    vec_each (remark, remarks) {
        json_t *object = add_object(list);
        set(object, "id", json_string(remark->id));
        set(object, "title", json_string(remark->title));
        set(object, "reason", text_or_null(text_string(&remark->reason)));
    }
    return list;
}

static void set_fixes(json_t *object, const struct cause *cause)
{
    json_t *texts = set_list(object, "try"), *fixes = set_list(object, "fixes");
    vec_each (fix, &cause->fixes) {
        json_array_append_new(texts, json_string(text_string(&fix->text)));
        json_t *item = add_object(fixes);
        set(item, "id", json_string(fix_id(fix->kind)));
        set(item, "text", json_string(text_string(&fix->text)));
        set(item, "saves_bytes",
            fix->saving.precision == SAVES_SOME ? NULL : quantity(fix->saving.bytes));
        set(item, "is_bound", json_boolean(fix->saving.precision == SAVES_AT_MOST));
        set(item, "is_too_small", json_boolean(fix->is_too_small));
    }
}

static json_t *encode_need(const struct need *need)
{
    if (!need->bytes || need->room == UNKNOWN)
        return NULL;
    json_t *object = json_object(), *to_come = json_object();
    CLEANUP(text_free) struct text sentence = {0};
    text_need(&sentence, need);
    set(object, "bytes", quantity(need->bytes));
    set(object, "room_bytes", quantity(need->room));
    set(object, "lacks_bytes", quantity(need->lack));
    set(to_come, "layers_bytes", quantity(need->layers));
    set(to_come, "gradients_bytes", quantity(need->gradients));
    set(to_come, "optimizer_state_bytes", quantity(need->state));
    set(object, "to_come", to_come);
    set(object, "text", json_string(text_string(&sentence)));
    return object;
}

static void set_position(json_t *object, const struct report *report)
{
    const struct evidence *evidence = report->evidence;
    const struct series *outer = evidence ? &evidence->series[SERIES_OUTER] : NULL;
    struct training_position position = {report->diagnosis.is_before_update, 0};
    if (outer && outer->kind == STEPS_TRAINING && evidence->has_updates &&
        !report->diagnosis.lacks_optimizer)
        position = evidence_position(evidence, outer->count + 1);
    set(object, "optimizer_step", quantity_or_null(position.step));
    set(object, "micro_batch", quantity_or_null(position.micro_batch));
}

static void set_diagnosis(struct encoder *encoder, json_t *object,
                          const struct diagnosis *diagnosis, uint64_t now)
{
    json_t *causes = set_list(object, "causes"), *useless = json_array();
    if (diagnosis->causes.count)
        vec_each (item, &diagnosis->causes.items->useless)
            json_array_append_new(useless,
                                  json_sprintf("%s: %s", item->title, text_string(&item->reason)));
    vec_each (cause, &diagnosis->causes) {
        json_t *item = add_object(causes);
        set(item, "id", json_string(cause->id));
        set(item, "title", json_string(cause->title));
        set(item, "confidence", json_string(confidence_name(cause->confidence)));
        set(item, "bytes", quantity(cause->bytes));
        set(item, "evidence", encode_texts(&cause->evidence));
        set_fixes(item, cause);
        set(item, "runs_out_at_step", quantity_or_null(cause->last_step));
        set_sites(encoder, item, "sites", &cause->sites, now);
        set_lines(item, encoder->catalog, &cause->sites);
    }
    set(object, "figures_are_untrue", json_boolean(diagnosis->figures_are_untrue));
    set(object, "will_not_help", useless);
    set(object, "ruled_out", encode_remarks(&diagnosis->ruled_out));
    set(object, "not_judged", encode_remarks(&diagnosis->not_judged));
}

static void add_step_row(json_t *rows, uint64_t first, uint64_t count, struct step_levels levels)
{
    json_t *row = add_object(rows);
    set(row, "first", quantity(first));
    set(row, "count", quantity(count));
    set(row, "time", seconds(levels.start));
    set(row, "floor_bytes", quantity(levels.floor));
    set(row, "peak_bytes", quantity(levels.peak));
}

static json_t *encode_steps(const struct evidence *evidence)
{
    static const char *const kinds[STEPS_KINDS] = {NULL, "loop", "training", "marked", "time"};
    const struct series *series = evidence ? main_series(evidence->series) : NULL;
    if (!series || !series->kind)
        return NULL;
    json_t *object = json_object();
    set(object, "kind", json_string(kinds[series->kind]));
    set(object, "count", quantity(series->count + 1));
    json_t *rows = set_list(object, "rows");
    for (size_t i = 0; i < series->stretches.count; i++)
        add_step_row(rows, i * series->stride + 1,
                     min_u64(series->stride, series->count - i * series->stride),
                     series->stretches.items[i]);
    add_step_row(rows, series->count + 1, 1, series->current);
    return object;
}

json_t *json_section(const struct section *section)
{
    static const char *const types[] = {
        [COLUMN_TEXT] = "text", [COLUMN_BYTES] = "bytes", [COLUMN_COUNT] = "count"};
    json_t *columns = json_array(), *rows = json_array();
    for (size_t i = 0; i < section->column_count; i++) {
        const struct table_column *column = &section->columns[i];
        ASSERT(column->key);
        json_array_append_new(columns, json_pack("{s:s,s:s?,s:s}", "key", column->key, "title",
                                                 column->title, "type", types[column->type]));
    }
    for (size_t at = 0; at < section->cells.count; at += section->column_count) {
        json_t *row = add_object(rows);
        for (size_t i = 0; i < section->column_count; i++) {
            const struct cell *cell = &section->cells.items[at + i];
            set(row, section->columns[i].key,
                section->columns[i].type == COLUMN_TEXT ? text_or_null(text_string(&cell->text))
                                                        : quantity(cell->number));
        }
    }
    json_t *object = json_object();
    set(object, "id", text_or_null(section->id));
    set(object, "title",
        json_sprintf("%s%s", text_string(&section->title), text_string(&section->subtitle)));
    set(object, "columns", columns);
    set(object, "rows", rows);
    set(object, "text", text_or_null(text_string(&section->lines)));
    return object;
}

static json_t *encode_sections(const struct report *report)
{
    json_t *list = json_array();
    vec_each (section, &report->sections)
        if (section->id)
            json_array_append_new(list, json_section(section));
    return list;
}

static json_t *encode_libraries(const struct catalog *catalog, const struct profile *profile)
{
    AUTO_FREE library_list libraries = libraries_of(catalog, profile);
    json_t *list = json_array();
    vec_each (library, &libraries) {
        json_t *object = add_object(list);
        set(object, "name", text_or_null(library->name));
        set(object, "bytes", json_integer(library->bytes));
        set(object, "hidden", text_or_null(library->hidden));
    }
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
        json_t *segment = add_object(segments);
        set(segment, "address", address(pinned->address));
        set(segment, "bytes", quantity(pinned->size));
        set(segment, "stranded_bytes", quantity(pinned->stranded));
        set(segment, "expandable", json_boolean(pinned->is_page));
        set_sites(encoder, segment, "sites", &pinned->sites, profile->time);
    }
    set(object, "time", seconds(profile->time));
    set(object, "reserved_bytes", quantity(profile->totals.reserved));
    set(object, "stranded_bytes", quantity(profile->totals.stranded));
    set(object, "largest_hole_bytes", quantity(profile->largest_hole));
    set(object, "pending_bytes", quantity(profile->totals.pending));
    set(object, "asleep_bytes", quantity(profile->totals.asleep));
    set(object, "other_bytes",
        profile->coverage.saw_driver ? quantity(profile->totals.other) : NULL);
    set_sites(encoder, object, "other_sites", &profile->other_sites, profile->time);
    set(object, "other_idle_bytes", quantity(profile->totals.other_idle));
    set(object, "libraries", encode_libraries(encoder->catalog, profile));
    set(object, "stranded_segments", segments);
    set(object, "step", quantity_or_null(profile->step));
    set(object, "ranges", text_or_null(profile->ranges));
}

static void set_request(json_t *object, const struct catalog *catalog,
                        const struct failure *failure)
{
    const struct evidence *evidence = failure->evidence;
    struct shape shape = shape_of(catalog, failure->label);
    CLEANUP(text_free) struct text place = {0};
    text_module_place(&place, "", catalog, failure->module);
    set(object, "shape", encode_shape(&shape));
    set(object, "shapes_seen",
        evidence ? encode_shapes_seen(evidence, evidence->failed.site.stack) : NULL);
    set(object, "place", text_or_null(text_string(&place)));
    set_label(object, catalog, failure->label, failure->module);
}

static json_t *encode_failure(struct encoder *encoder, const struct report *report)
{
    static const char *const attempts[ATTEMPTS] = {"allocation", "context", "module", "graph",
                                                   "resource",   "launch",  "call"};
    const struct failure *failure = report->failure;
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
    set_source_lines(object, encoder->catalog, failure->stack);
    set_tensor_sites(encoder, object, "sites", profile, failure->evidence);
    set(object, "host_memory", encode_host(&profile->host));
    set_uses(encoder, object, "", failure->evidence);
    set_holders(encoder, object, "", report);
    set(object, "inferred_steps", encode_steps(failure->evidence));
    set_diagnosis(encoder, object, &report->diagnosis, profile->time);
    set(object, "out_of_memory", json_boolean(failure_is_out_of_memory(failure)));
    set(object, "asked_for", json_string(failure_wanted(failure).text));
    set(object, "sections", encode_sections(report));
    set_request(object, encoder->catalog, failure);
    set(object, "need", encode_need(&report->diagnosis.need));
    set_position(object, report);
    return object;
}

static json_t *encode_lost_failure(const struct summary *lost)
{
    if (!lost)
        return NULL;
    return json_pack("{s:o,s:o,s:s}", "time", seconds(lost->failure_time), "requested_bytes",
                     quantity(lost->requested), "name", lost->failure_site);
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

static json_t *encode_segment(const struct catalog *catalog, const struct layout *layout,
                              struct block run, size_t *tensor, bool has_holders)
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
        json_t *extent = encode_extent(block->address, block->size, state);
        set_label(extent, catalog, block->label, block->module);
        json_t *holder = has_holders && block->role == ROLE_TENSOR
                             ? encode_holder(catalog, (uint32_t)block->holder)
                             : NULL;
        if (holder)
            set(extent, "holder", holder);
        json_array_append_new(blocks, extent);
        at = block->address + block->size;
    }
    if (end > at)
        json_array_append_new(blocks, encode_extent(at, end - at, "idle"));
    set(segment, "expandable", json_boolean(run.flags & BLOCK_PAGE));
    set(segment, "blocks", blocks);
    return segment;
}

static json_t *encode_segments(const struct catalog *catalog, const struct device_view *shown,
                               bool has_holders)
{
    if (!shown || !shown->has_layout || shown->profile.totals.stranded == UNKNOWN)
        return NULL;
    json_t *segments = json_array();
    for (size_t segment = 0, tensor = 0; segment < shown->layout.segments.count;) {
        struct block run = layout_next_run(&shown->layout, &segment);
        json_array_append_new(segments,
                              encode_segment(catalog, &shown->layout, run, &tensor, has_holders));
    }
    return segments;
}

/* The fields of a device at the chosen moment. If the ring no longer holds that, it is an OOM's,
 * and only the failure's own device is known. */
static void set_live(struct encoder *encoder, json_t *object, const struct process_report *process,
                     uint16_t device)
{
    const struct failure *failure = process->view.model->last_failure;
    const struct profile *live =
        failure && failure->profile.device == device ? &failure->profile : NULL;
    const struct report *report = NULL;
    const struct device_view *shown = NULL;
    ASSERT(process->moments.count == process->view.devices.count);
    for (size_t i = 0; i < process->moments.count; i++) {
        if (process->moments.items[i].profile->device == device) {
            report = &process->moments.items[i];
            shown = &process->view.devices.items[i];
            live = report->profile;
        }
    }
    set(object, "live_bytes", live ? quantity(live->totals.allocated) : NULL);
    set(object, "live_sites", NULL);
    set_uses(encoder, object, "live_", report ? report->evidence : NULL);
    set_holders(encoder, object, "live_", report);
    if (live) {
        set_tensor_sites(encoder, object, "live_sites", live,
                         report ? report->evidence : failure->evidence);
        set_profile(encoder, object, live);
    } else {
        set(object, "other_bytes", NULL);
        set(object, "other_sites", NULL);
    }
    if (process->parts & WITH_BLOCKS)
        set(object, "segments",
            encode_segments(encoder->catalog, shown, report && walk_has_run(report_walk(report))));
    set(object, "sections", report ? encode_sections(report) : NULL);
}

static json_t *encode_device(struct encoder *encoder, const struct process_report *process,
                             const struct device *device)
{
    const struct device_facts *facts = &encoder->catalog->devices[device->index];
    const struct view *view = &process->view;
    CLEANUP(profile_free) struct profile peak;
    profile_take(&peak, view->model, device, &device->watermarks[WATERMARK_PEAK]);
    json_t *object = json_object();
    set(object, "index", is_gpu(device->index) ? quantity(device->index) : NULL);
    set(object, "name", text_or_null(facts->name));
    if (!encoder->is_abridged)
        set(object, "uuid", text_or_null(facts->uuid));
    set(object, "capacity_bytes", facts->name ? quantity(facts->capacity) : NULL);
    set(object, "integrated", facts->name ? json_boolean(facts->traits & DEVICE_INTEGRATED) : NULL);
    set(object, "peak_allocated_bytes", quantity(peak.totals.allocated));
    set(object, "peak_reserved_bytes", quantity(device->peak_reserved));
    set(object, "peak_time", seconds(peak.time));
    struct evidence *evidence =
        evidence_take(view->model, &peak, &device->watermarks[WATERMARK_PEAK], NULL);
    set_tensor_sites(encoder, object, "peak_sites", &peak, evidence);
    set_uses(encoder, object, "peak_", evidence);
    set(object, "inferred_steps", encode_steps(evidence));
    evidence_free(evidence);
    set(object, "room_bytes", quantity(device_room(view->model, device)));
    if (!encoder->is_abridged)
        set_live(encoder, object, process, device->index);
    return object;
}

static void set_coverage(json_t *object, const struct trace *trace, const struct view *view)
{
    struct coverage coverage = trace->model.coverage;
    CLEANUP(text_list_free) text_list layers = coverage_layers(&coverage);
    coverage.troubles |= view->model->coverage.troubles;
    CLEANUP(text_list_free) text_list caveats = coverage_caveats(&coverage);
    json_t *notes = encode_texts(&caveats);
    if (trace->damage)
        json_array_append_new(notes, json_string(trace->damage));
    set(object, "simulated",
        trace->damage && !coverage.events
            ? NULL
            : json_boolean(coverage_has(&coverage, TROUBLE_SIMULATED)));
    set(object, "layers", encode_texts(&layers));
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
        json_t *object = add_object(list);
        set(object, "name", json_string(range->name));
        set(object, "times", quantity(range->times));
        set(object, "peak_allocated_bytes", quantity(range->peak_allocated));
    }
    return list;
}

json_t *json_process(const struct process_report *report, bool is_abridged)
{
    const struct trace *trace = report->trace;
    const struct view *view = &report->view;
    const struct identity *identity = &trace->reader.identity;
    struct encoder encoder = {&trace->catalog, is_abridged,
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
    if (!is_abridged)
        set(object, "at", json_string(moment_name(view->moment)));
    set_diagnosis(&encoder, object, &report->run.diagnosis, trace->model.time);
    if (!is_abridged)
        set(object, "software", encode_software(&trace->catalog));
    set(object, "host_memory", encode_host(&view->model->host));
    set(object, "steps", quantity_or_null(trace->model.annotations.steps));
    set(object, "ranges", encode_ranges(&trace->model.annotations));
    set(object, "devices", devices);
    set(object, memory_kind(DEVICE_MANAGED), NULL);
    set(object, memory_kind(DEVICE_PINNED_HOST), NULL);
    devices_each (device, view->model) {
        json_t *encoded = encode_device(&encoder, report, device);
        if (is_gpu(device->index))
            json_array_append_new(devices, encoded);
        else
            set(object, memory_kind(device->index), encoded);
    }
    set(object, "oom_count", quantity(failures_with_lost(trace)));
    set(object, "oom", encode_failure(&encoder, &report->oom));
    if (trace->model.failure_count > 1 && !is_abridged)
        set(object, "first_oom", encode_failure(&encoder, &report->first_oom));
    set(object, "lost_oom", encode_lost_failure(lost_failure(trace)));
    set(object, "from_snapshot",
        json_boolean(coverage_has(&trace->model.coverage, TROUBLE_SNAPSHOT)));
    set(object, "main_device", report->run.profile ? quantity(report->run.profile->device) : NULL);
    set(object, "sections", encode_sections(&report->run));
    for (size_t i = 0; i < trace->catalog.frames.count; i++)
        json_decref(encoder.frames[i]);
    free(encoder.frames);
    return object;
}
