#include "tools/diff/output.h"

#include "core/report/report.h"
#include "core/report/sites.h"

#include <inttypes.h>
#include <stdio.h>

enum {
    GROWN_SHOWN = 10,
    SHRUNK_SHOWN = 5,
    PARTS_SHOWN = 5,
    PACKAGES_SHOWN = 30,
    CAVEATS_SHOWN = 12,
};

static struct short_text format_growth(int64_t growth)
{
    struct short_text out;
    snprintf(out.text, sizeof out.text, "%s%.30s", growth > 0 ? "+" : "",
             growth ? format_signed_size(growth).text : "0");
    return out;
}

#define GROWTH(bytes) (format_growth(growth_of(bytes)).text)

void diff_text_job(struct buffer *out, enum side side, const char *path, const struct job *job)
{
    const struct identity *identity = &job->members.items->identity;
    buffer_printf(out, "%-7s ", side_name(side));
    append_shell_word(out, path);
    buffer_printf(out, ": ");
    if (identity->pid) /* a snapshot's job is only its file's name */
        buffer_printf(out, "job %s, ", identity->job);
    if (job->members.count == 1)
        append_process(out, identity);
    else
        buffer_printf(out, "%zu processes", job->members.count);
    append_date(out, ", started ", &job_earliest(job)->identity, 0, "");
    if (job->other_jobs)
        buffer_printf(out, "; the folder holds %zu other job%s", job->other_jobs,
                      plural(job->other_jobs));
    buffer_printf(out, "\n");
}

void diff_text_heading(struct buffer *out)
{
    buffer_printf(out, "%4s %8s %3s %12s %12s %12s\n", "rank", "pid", "GPU", "change", "before",
                  "after");
}

/* Follows a row of peaks. */
static void append_bounds(struct buffer *out, const struct process_change *change,
                          const uint64_t peaks[SIDES])
{
    for (enum side side = BEFORE; side < SIDES; side++)
        if (loss_may_hide_peak(trace_loss(&change->traces[side])))
            buffer_printf(out, "; %s's is at least %s", side_name(side), SIZE(peaks[side]));
    buffer_printf(out, "\n");
}

void diff_text_rows(struct buffer *out, const struct process_change *change, bool is_stand_in)
{
    const struct identity *identity = &change->members[AFTER]->identity;
    char rank[24] = "-";
    if (identity->rank != UNKNOWN)
        snprintf(rank, sizeof rank, "%" PRIu64, identity->rank);
    vec_each (device, &change->devices) {
        if (!is_gpu(device->index))
            continue;
        buffer_printf(out, "%4s %8" PRIu64 " %3d %12s %12s %12s", rank, identity->pid,
                      device->index, GROWTH(device->peak), SIZE(device->peak[BEFORE]),
                      SIZE(device->peak[AFTER]));
        if (change->traces[AFTER].model.last_failure)
            buffer_printf(out, "  ran out of memory");
        if (is_stand_in) {
            buffer_printf(out, "  new; against BEFORE's fullest, ");
            append_process(out, &change->members[BEFORE]->identity);
        }
        append_bounds(out, change, device->peak);
    }
}

static void append_figures(struct buffer *out, const uint64_t bytes[SIDES])
{
    buffer_printf(out, "%12s", GROWTH(bytes));
    for (enum side side = BEFORE; side < SIDES; side++)
        buffer_printf(out, " %12s",
                      bytes[side] ? format_signed_size((int64_t)bytes[side]).text : "-");
    buffer_printf(out, "  ");
}

/* Rows that get no line of their own. */
struct rest {
    uint64_t bytes[SIDES];
    size_t count;
};

static void add_to_rest(struct rest *rest, const struct change *change)
{
    for (enum side side = BEFORE; side < SIDES; side++)
        rest->bytes[side] += change->bytes[side];
    rest->count++;
}

static uint64_t magnitude(const struct change *change)
{
    int64_t growth = growth_of(change->bytes);
    return growth < 0 ? -(uint64_t)growth : (uint64_t)growth;
}

/* The parts are sorted by growth, so the largest changes are at the two ends. */
static void append_parts(struct buffer *out, const struct function_change *function)
{
    const struct change *parts = function->parts.items;
    size_t head = 0, tail = function->parts.count;
    for (size_t shown = 0; shown < PARTS_SHOWN && head < tail; shown++) {
        bool grew = growth_of(parts[head].bytes) > 0, shrank = growth_of(parts[tail - 1].bytes) < 0;
        if (grew && (!shrank || magnitude(&parts[head]) >= magnitude(&parts[tail - 1])))
            head++;
        else if (shrank)
            tail--;
    }
    struct rest rest = {0};
    for (size_t i = 0; i < function->parts.count; i++) {
        if (i >= head && i < tail) {
            add_to_rest(&rest, &parts[i]);
            continue;
        }
        append_figures(out, parts[i].bytes);
        buffer_printf(out, "  %s%s\n", *parts[i].name ? "-> " : "directly", parts[i].name);
    }
    if (rest.count) {
        append_figures(out, rest.bytes);
        buffer_printf(out, "  %zu more\n", rest.count);
    }
}

static void append_function(struct buffer *out, const struct function_change *function)
{
    const char *only = function->parts.count == 1 ? function->parts.items->name : "";
    append_figures(out, function->total.bytes);
    buffer_printf(out, "%s%s%s\n", function->total.name, *only ? " -> " : "", only);
    if (function->parts.count > 1)
        append_parts(out, function);
}

static void append_changes(struct buffer *out, const change_list *changes)
{
    struct rest changed = {0}, unchanged = {0};
    buffer_printf(out, "%12s %12s %12s  %s\n", "change", "before", "after", "allocated in");
    for (size_t i = 0; i < changes->count; i++) {
        const struct function_change *function = &changes->items[i];
        int64_t growth = growth_of(function->total.bytes);
        if (growth > 0 ? i < GROWN_SHOWN : growth < 0 && changes->count - i <= SHRUNK_SHOWN)
            append_function(out, function);
        else
            add_to_rest(growth ? &changed : &unchanged, &function->total);
    }
    if (changed.count) {
        append_figures(out, changed.bytes);
        buffer_printf(out, "%zu more function%s\n", changed.count, plural(changed.count));
    }
    if (unchanged.count) {
        append_figures(out, unchanged.bytes);
        buffer_printf(out, "%zu function%s with no change\n", unchanged.count,
                      plural(unchanged.count));
    }
}

static void append_setup_change(struct buffer *out, const struct setup_change *change)
{
    static const char *const absent[] = {
        [SETUP_PLATFORM] = "(unknown)",
        [SETUP_SETTING] = "(not set)",
        [SETUP_PACKAGE] = "(not installed)",
    };
    buffer_printf(out, "%s:", change->name);
    for (enum side side = BEFORE; side < SIDES; side++) {
        const char *value = change->values[side] ? change->values[side] : absent[change->kind];
        buffer_printf(out, "%s%s", side == BEFORE ? " " : " -> ", *value ? value : "(empty)");
    }
    buffer_printf(out, "\n");
}

static void append_largest(struct buffer *out, const struct process_change *change,
                           const change_list *changes)
{
    if (!changes->count || growth_of(changes->items->total.bytes) <= 0)
        return;
    const struct catalog *catalog = &change->traces[AFTER].catalog;
    uint32_t stack = changes->items->parts.items->stacks[AFTER];
    struct buffer frames = {0};
    text_stack(&frames, catalog, stack);
    if (frames.count)
        buffer_printf(out, "\nThe largest growth, in one of AFTER's stacks:\n%s",
                      buffer_string(&frames));
    package_list packages = setup_on_stack(&change->setup, catalog, stack);
    vec_each (package, &packages) {
        buffer_printf(out, "It runs through a changed package, ");
        append_setup_change(out, *package);
    }
    vec_free(&packages);
    vec_free(&frames);
}

static bool has_change(const change_list *changes)
{
    vec_each (function, changes)
        if (growth_of(function->total.bytes))
            return true;
    return false;
}

static void append_device_name(struct buffer *out, const struct device_change *device)
{
    const struct device *before = device->devices[BEFORE];
    buffer_printf(out, "%s", device_name(device->index).text);
    if (!before || !device->devices[AFTER])
        buffer_printf(out, " (only in %s)", side_name(before ? BEFORE : AFTER));
    else if (before->index != device->index)
        buffer_printf(out, " (%s in BEFORE)", device_name(before->index).text);
}

static void append_device_change(struct buffer *out, const struct process_change *change,
                                 const struct device_change *device)
{
    buffer_printf(out, "\n%12s %12s %12s  ", "change", "before", "after");
    append_device_name(out, device);
    buffer_printf(out, "\n");
    append_figures(out, device->peak);
    buffer_printf(out, "peak allocated (%+" PRId64 " bytes)", growth_of(device->peak));
    append_bounds(out, change, device->peak);
    append_figures(out, device->peak_reserved);
    buffer_printf(out, "peak reserved");
    append_bounds(out, change, device->peak_reserved);
    if (device->other_sites.count) {
        append_figures(out, device->other);
        buffer_printf(out, "outside PyTorch's allocator, at the peak\n");
    }
    if (has_change(&device->sites)) {
        buffer_printf(out, "\nAT THE PEAKS\n");
        append_changes(out, &device->sites);
        if (device->is_comparable)
            append_largest(out, change, &device->sites);
    } else {
        buffer_printf(out, "Each function holds as much at one peak as at the other.\n");
    }
    if (has_change(&device->other_sites)) {
        buffer_printf(out, "\nOUTSIDE PYTORCH'S ALLOCATOR\n");
        append_changes(out, &device->other_sites);
    }
}

static void append_setup(struct buffer *out, const setup_list *setup)
{
    size_t packages = 0;
    buffer_printf(out, setup->count ? "\nALSO CHANGED\n"
                                    : "\nNo recorded package, setting, GPU or CUDA version "
                                      "changed.\n");
    /* Changed versions come before the packages that only one run has. */
    for (int round = 0; round < 2; round++) {
        vec_each (change, setup) {
            bool is_package = change->kind == SETUP_PACKAGE;
            bool is_late = is_package && !(change->values[BEFORE] && change->values[AFTER]);
            if (is_late != round || (is_package && ++packages > PACKAGES_SHOWN))
                continue;
            buffer_printf(out, "    %s", is_package ? "package " : "");
            append_setup_change(out, change);
        }
    }
    if (packages > PACKAGES_SHOWN)
        buffer_printf(out, "    %zu more package%s; --json lists all\n", packages - PACKAGES_SHOWN,
                      plural(packages - PACKAGES_SHOWN));
}

void diff_text_process(struct buffer *out, const struct process_change *change)
{
    vec_each (device, &change->devices)
        if (is_gpu(device->index) || has_change(&device->sites))
            append_device_change(out, change, device);
    append_setup(out, &change->setup);
}

void diff_text_caveats(struct buffer *out, const struct gate *gate, bool freed)
{
    size_t count = 0;
    vec_each (caveat, &gate->caveats) {
        if (caveat->is_freed != freed || ++count > CAVEATS_SHOWN)
            continue;
        buffer_printf(out, "%s%s: ", count == 1 ? "\n" : "", freed ? "Warning" : "Note");
        append_caveat(out, caveat);
        buffer_printf(out, "\n");
    }
    if (count > CAVEATS_SHOWN)
        buffer_printf(out, "%zu more; --json lists all.\n", count - CAVEATS_SHOWN);
}

void diff_text_gate(struct buffer *out, const struct gate *gate)
{
    if (gate->result == GATE_OUT_OF_MEMORY) {
        buffer_printf(out, "FAIL: AFTER ran out of memory, so its growth has no known bound");
        return;
    }
    if (gate->result == GATE_UNDECIDED) {
        buffer_printf(out,
                      "UNDECIDED: these traces cannot show whether the peak grew by more "
                      "than %s; see the warnings",
                      SIZE(gate->limit));
        return;
    }
    bool passes = gate->result == GATE_PASS;
    const char *bound = gate->as_recorded                    ? ""
                        : passes && gate->may_be_low[BEFORE] ? "at most "
                        : !passes && gate->may_be_low[AFTER] ? "at least "
                                                             : "";
    buffer_printf(out, "%s: the %speak changed by %s%s (%+" PRId64 " bytes), %s the limit of %s",
                  passes ? "PASS" : "FAIL", gate->as_recorded ? "recorded " : "", bound,
                  format_growth(gate->growth).text, gate->growth, passes ? "within" : "over",
                  SIZE(gate->limit));
}
