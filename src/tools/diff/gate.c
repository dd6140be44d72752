#include "tools/diff/gate.h"

#include "core/report/coverage.h"
#include "core/report/subject.h"
#include "core/stacks/naming.h"

static void raise_result(struct gate *gate, enum gate_result result)
{
    gate->result = result > gate->result ? result : gate->result;
}

void gate_note(struct gate *gate, bool is_warning, const struct member *member, const char *format,
               ...)
{
    struct text text = {0};
    va_list arguments;
    va_start(arguments, format);
    text_add_list(&text, STYLE_PLAIN, format, arguments);
    va_end(arguments);
    if (is_warning && !member && !gate->as_recorded)
        raise_result(gate, GATE_UNDECIDED);
    uint64_t key = hash_text(0, text_string(&text)), position = hash_get(&gate->positions, key);
    if (position) {
        struct caveat *caveat = &gate->caveats.items[position - 1];
        caveat->processes += caveat->last != member;
        caveat->last = member;
        text_free(&text);
        return;
    }
    hash_put(&gate->positions, key, gate->caveats.count + 1);
    /* NOLINTNEXTLINE(clang-analyzer-core.NullDereference): no items means no capacity */
    *vec_push(&gate->caveats) = (struct caveat){text, is_warning, member, member, 1};
}

static bool has_damaged_peak(const struct trace *trace)
{
    return trace->damage && loss_may_hide_peak(trace_loss(trace));
}

enum bound peak_bound(const struct trace *trace)
{
    /* A missed allocation hides bytes, and a missed free invents them. */
    if (has_damaged_peak(trace) || trace_loss(trace) == LOSS_EVENTS ||
        coverage_has(&trace->model.coverage, TROUBLE_SNAPSHOT_GAPS))
        return BOUND_NONE;
    bool is_whole = trace->ending == ENDED_EXIT && !loss_may_hide_peak(trace_loss(trace));
    return is_whole && !trace->model.last_failure ? BOUND_EXACT : BOUND_LOWER;
}

static void note_failure(struct gate *gate, const struct process_change *change, enum side side)
{
    const struct trace *trace = &change->traces[side];
    const struct failure *failure = trace->model.last_failure;
    CLEANUP(text_free) struct text request = {0};
    if (failure_request(failure) != UNKNOWN)
        text_add(&request, " asking for {%s}", SIZE(failure_request(failure)));
    text_add(&request, " at ");
    text_site_name(&request, &trace->catalog, failure->stack);
    gate_note(
        gate, true, change->members[side],
        "%s ran out of %s%p. Its peak is only a lower bound on what it needs.", side_name(side),
        is_gpu(failure->profile.device) ? "memory" : device_name(failure->profile.device).text,
        &request);
}

static void note_trace(struct gate *gate, const struct process_change *change, enum side side)
{
    static const char *const endings[] = {
        [ENDED_UNKNOWN] = "has no exit on record",
        [ENDED_KILLED] = "was killed, or crashed",
        [ENDED_RUNNING] = "is still running",
        [ENDED_GONE] = "has no exit on record",
    };
    const struct trace *trace = &change->traces[side];
    const struct member *member = change->members[side];
    const char *name = side_name(side);
    if (trace->model.last_failure)
        note_failure(gate, change, side);
    else if (trace->ending != ENDED_EXIT)
        gate_note(gate, true, member, "%s %s. Its peak is only a lower bound on what it needs.",
                  name,
                  is_snapshot(trace) ? "is a snapshot, which covers only part of a run"
                                     : endings[trace->ending]);
    else if (peak_bound(trace) == BOUND_LOWER)
        gate_note(gate, true, member, "%s's end may be missing. Its peak is only a lower bound.",
                  name);
    if (has_damaged_peak(trace))
        gate_note(gate, true, member, "%s's peak may be wrong: %s.", name, trace->damage);
    else if (trace->damage)
        gate_note(gate, false, member, "%s: %s.", name, trace->damage);
    if (trace->model.coverage.lost)
        gate_note(gate, true, member, "%s's peak and sites may be wrong: events were lost.", name);
}

static text_list caveats_of(const struct trace *trace)
{
    struct coverage coverage = trace->model.coverage;
    coverage.lost = 0; /* which has a warning of its own */
    return coverage_caveats(&coverage);
}

static void note_coverage(struct gate *gate, const struct process_change *change, enum side side)
{
    CLEANUP(text_list_free) text_list own = caveats_of(&change->traces[side]);
    CLEANUP(text_list_free) text_list others = caveats_of(&change->traces[other_side(side)]);
    vec_each (caveat, &own) {
        bool is_shared = false;
        vec_each (other, &others)
            is_shared |= strcmp(text_string(caveat), text_string(other)) == 0;
        if (!is_shared || side == AFTER)
            gate_note(gate, false, change->members[side], "%s: %p",
                      is_shared ? "Both runs" : side_name(side), caveat);
    }
}

static void note_layers(struct gate *gate, const struct process_change *change, enum side side)
{
    const struct trace *own = &change->traces[side], *other = &change->traces[other_side(side)];
    const struct member *member = change->members[side];
    const char *name = side_name(side);
    if (!own->model.coverage.saw_python && other->model.coverage.saw_python)
        gate_note(gate, false, member,
                  "%s has no Python frames, so sites are matched without them.", name);
    if (!own->model.coverage.saw_native && other->model.coverage.saw_native)
        gate_note(gate, false, member,
                  "%s has no native frames, so sites are matched without them.", name);
    if (!lists_packages(&own->catalog) && lists_packages(&other->catalog))
        gate_note(gate, false, member, "%s lists no packages, so versions are not compared.", name);
}

static bool exceeds(const struct gate *gate, int64_t growth)
{
    return growth > 0 && (uint64_t)growth > gate->limit;
}

static enum gate_result judge(const struct gate *gate, const struct process_change *change,
                              const struct device_change *device)
{
    bool is_over = exceeds(gate, growth_of(device->peak));
    enum bound before = peak_bound(&change->traces[BEFORE]);
    enum bound after = peak_bound(&change->traces[AFTER]);
    if (!device->is_comparable)
        return GATE_UNDECIDED;
    if (gate->as_recorded)
        return is_over ? GATE_OVER : GATE_PASS;
    /* A lower bound for AFTER can only hide growth, and one for BEFORE can only invent it. */
    if (is_over)
        return before == BOUND_EXACT && after != BOUND_NONE ? GATE_OVER : GATE_UNDECIDED;
    return after == BOUND_EXACT && before != BOUND_NONE ? GATE_PASS : GATE_UNDECIDED;
}

static void add_gpu(struct gate *gate, const struct process_change *change,
                    const struct device_change *device)
{
    raise_result(gate, judge(gate, change, device));
    if (!device->is_comparable) {
        const struct device *after = device->devices[AFTER];
        bool after_has_tensors = after ? after->has_tensors : true;
        gate_note(
            gate, true, change->members[AFTER],
            "The peaks are not comparable: %s's counts PyTorch's tensors, and %s's counts what "
            "was taken from the driver. Record both with the same layers.",
            side_name(after_has_tensors ? AFTER : BEFORE),
            side_name(after_has_tensors ? BEFORE : AFTER));
    }
    if (exceeds(gate, growth_of(device->other)))
        gate_note(
            gate, false, change->members[AFTER],
            "Memory outside PyTorch's allocator grew by more than the limit; the gate does not "
            "count it.");
    int64_t growth = growth_of(device->peak);
    for (enum side side = BEFORE; side < SIDES; side++)
        gate->may_be_low[side] |= loss_may_hide_peak(trace_loss(&change->traces[side]));
    if (!gate->has_growth || growth > gate->growth)
        gate->growth = growth;
    gate->has_growth = true;
}

void gate_add(struct gate *gate, const struct process_change *change)
{
    for (enum side side = BEFORE; side < SIDES; side++) {
        note_trace(gate, change, side);
        note_coverage(gate, change, side);
        note_layers(gate, change, side);
    }
    vec_each (device, &change->devices)
        if (is_gpu(device->index))
            add_gpu(gate, change, device);
    const struct trace *after = &change->traces[AFTER];
    if (!gate->as_recorded && after->model.last_failure)
        raise_result(gate, GATE_OUT_OF_MEMORY);
}

void gate_finish(struct gate *gate)
{
    if (gate->has_growth)
        return;
    gate_note(gate, true, NULL, "Neither run shows any GPU memory.");
    raise_result(gate, GATE_UNDECIDED);
}

void gate_free(struct gate *gate)
{
    vec_each (caveat, &gate->caveats)
        text_free(&caveat->text);
    vec_free(&gate->caveats);
    hash_clear(&gate->positions);
}

void append_caveat(struct text *out, const struct gate *gate, const struct caveat *caveat)
{
    text_add(out, "%p", &caveat->text);
    if (!caveat->first || !gate->names_processes)
        return;
    text_add(out, " (%s", process_name(&caveat->first->identity).text);
    if (caveat->processes > 1)
        text_add(out, " and %zu more", caveat->processes - 1);
    text_add(out, ")");
}
