/* Shares the page's room among a job's processes, and puts the page together. */
#include "tools/html/page.h"

#include "tools/html/thinning.h"
#include "tools/output/json_values.h"
#include "tools/report/json.h"
#include "tools/symbols/native.h"
#include "tools/symbols/source_code.h"

#define SOURCE(name) ".incbin \"src/tools/html/" name "\"\n"
#define TEXT(text) ".ascii \"" text "\"\n"

/* clang-format off */
__asm__(".pushsection .rodata\n"
        "page_opening:\n"
        SOURCE("head.html") TEXT("<style>") SOURCE("page.css") TEXT("</style>") SOURCE("body.html")
        ".byte 0\n"
        "page_closing:\n"
        TEXT("<script type=module>")
        SOURCE("dom.js") SOURCE("labels.js") SOURCE("unpack.js") SOURCE("moment.js")
        SOURCE("bands.js") SOURCE("search.js") SOURCE("tree.js") SOURCE("modules.js") SOURCE("holders.js")
        SOURCE("verdict.js") SOURCE("chart.js") SOURCE("timeline.js") SOURCE("sites.js")
        SOURCE("flame.js") SOURCE("segments.js") SOURCE("ranks.js") SOURCE("main.js")
        TEXT("</script></html>\\n")
        ".byte 0\n"
        ".popsection");
/* clang-format on */
extern const char page_opening[] __attribute__((visibility("hidden")));
extern const char page_closing[] __attribute__((visibility("hidden")));

enum {
    MOST_DETAILED = 16,
    LEAST_SHARE = 150000,   /* bytes that a process needs to be worth showing in full */
    LEAST_ALLOWANCE = 4000, /* below this, trying again would not make it smaller */
    ROW_BYTES = 400,        /* of the page's room, for each row of the job's table */
};

/* The work, as splitter.h counts it, that a page's timelines and moments may take: all of them, and
 * one process's. `make bench-commands` has the target for the time. */
enum { PAGE_WORK = 1600000000, PROCESS_WORK = 1000000000 };

/* What one process may use. */
struct share_of_page {
    uint64_t bytes, work;
    uint64_t spent; /* the work that it did use */
};

struct entry {
    const struct member *member;
    size_t index;
    int urgency;
    bool is_detailed;
};

typedef VEC(struct entry) entry_list;

static int most_urgent_first(const void *left, const void *right)
{
    const struct entry *a = left, *b = right;
    return a->urgency != b->urgency ? b->urgency - a->urgency : compare_u64(a->index, b->index);
}

/* The principal, then what it is best compared with, then the others that failed. */
static entry_list rank_members(const struct job *job)
{
    const struct member *principal = job_principal(job), *highest = principal, *lowest = principal;
    entry_list entries = {0};
    vec_each (member, &job->members) {
        uint64_t peak = member->summary.peak_allocated;
        highest = peak + 1 > highest->summary.peak_allocated + 1 ? member : highest;
        lowest = peak < lowest->summary.peak_allocated ? member : lowest;
    }
    vec_each (member, &job->members) {
        int urgency = member == principal                     ? 3
                      : member == highest || member == lowest ? 2
                                                              : member->summary.failures > 0;
        struct entry entry = {member, entries.count, urgency, false};
        *vec_push(&entries) = entry;
    }
    vec_sort(&entries, most_urgent_first);
    return entries;
}

static json_t *encode_entry(const struct entry *entry)
{
    const struct identity *identity = &entry->member->identity;
    const struct summary *summary = &entry->member->summary;
    json_t *object = json_object();
    set(object, "index", quantity(entry->index));
    set(object, "rank", quantity(identity->rank));
    set(object, "pid", quantity(identity->pid));
    set(object, "host", json_string(identity->host));
    set(object, "start", quantity(identity->start_unix_ns / 1000));
    set(object, "ended", json_string(ending_name(entry->member->ending)));
    set(object, "peak", quantity(summary->peak_allocated));
    set(object, "reserved", quantity(summary->peak_reserved));
    set(object, "peakMayBeLow", json_boolean(loss_may_hide_peak(summary->loss)));
    set(object, "detailed", json_boolean(entry->is_detailed));
    if (summary->failures) {
        set(object, "failedAt", json_string(summary->failure_site));
        set(object, "requested", quantity(summary->requested));
        set(object, "wentOn", json_boolean(member_went_on(entry->member)));
    }
    return object;
}

static void append_job(struct buffer *out, const entry_list *entries, uint64_t room,
                       const struct moment *moment)
{
    for (size_t count = entries->count;; count /= 2) {
        json_t *root = json_object(), *rows = json_array();
        for (size_t i = 0; i < count; i++)
            json_array_append_new(rows, encode_entry(&entries->items[i]));
        set(root, "name", json_string(entries->items->member->identity.job));
        set(root, "size", quantity(entries->count));
        set(root, "at", moment ? json_string(moment_name(*moment)) : NULL);
        set(root, "members", rows);
        size_t start = out->count;
        pack_append(out, "job", root, &(struct buffer){0});
        if (out->count - start <= room || count <= MOST_DETAILED * 2)
            return;
        out->count = start;
    }
}

static json_t *encode_devices(struct thinned_trace *thinned, const struct trace *trace,
                              struct buffer *data)
{
    json_t *list = json_array();
    devices_each (device, &trace->model) {
        const struct device_facts *facts = &trace->catalog.devices[device->index];
        json_t *object = add_object(list);
        set(object, "index", quantity(device->index));
        set(object, "memory", json_string(memory_kind(device->index)));
        set(object, "label", json_string(device_name(device->index).text));
        set(object, "name", text_or_null(facts->name));
        set(object, "capacity", facts->name ? quantity(facts->capacity) : NULL);
        set(object, "hasTensors", json_boolean(device->has_tensors));
        track_encode(thinned->tracks[device->index], object, &thinned->names, data);
        set(object, "steps",
            step_list_encode(&thinned->tracks[device->index]->steps, device, data));
        set(object, "findings",
            findings_encode(&thinned->tracks[device->index]->findings, &thinned->names, data));
        free(thinned->tracks[device->index]);
    }
    return list;
}

static json_t *encode_kinds(void)
{
    json_t *list = json_array();
    for (const struct kind_row *kind = kind_rows; kind < kind_rows + KINDS; kind++)
        json_array_append_new(list, json_pack("[ssi]", kind->key, kind->words, (int)kind->use));
    return list;
}

/* The verdict at the top of the page is drawn from `report`, which is the public JSON. */
static void set_report(json_t *root, struct trace *trace, struct names *names)
{
    CLEANUP(process_report_free) struct process_report report;
    struct buffer problem = {0};
    CLEANUP(text_free) struct text text = {0};
    process_report_build(&report, trace, NULL, WITH_REPLAY, &problem);
    ASSERT(!problem.count);
    text_process(&text, &report);
    set(root, "report", json_process(&report, true));
    set(root, "text", json_string(text_string(&text)));
    set(root, "replay", report.replay.count ? json_section(report.replay.items) : NULL);
    if (report.oom.failure) {
        names_use(names, report.oom.failure->stack, UINT64_MAX);
        set(root, "failedStack", quantity(report.oom.failure->stack));
    }
}

/* Appends all that the page shows of one process, in about `allowance` bytes before base64.
 * Returns the work that it took. */
static uint64_t append_process_pack(struct buffer *out, const char *id, struct trace *trace,
                                    uint64_t allowance, uint64_t work, const struct moment *moment)
{
    struct thinned_trace thinned;
    AUTO_FREE struct buffer data = {0};
    json_t *root = json_object();
    thin_trace(&thinned, trace, allowance, work,
               moment && moment->kind == AT_TIME ? moment->time : UNKNOWN);
    native_lines_attach(&trace->catalog); /* thinning has read the frames of the whole ring */
    set(root, "duration", quantity(trace->model.time));
    set(root, "detailedFrom", quantity(trace_earliest(trace)));
    set(root, "thinned", json_boolean(thinned.is_thinned));
    set(root, "kinds", encode_kinds());
    set(root, "searches", searches_encode(&thinned.searches));
    set_report(root, trace, &thinned.names);
    set(root, "devices", encode_devices(&thinned, trace, &data));
    set(root, "names", names_encode(&thinned.names, &data, allowance / 5));
    set(root, "labels", labels_encode(&thinned.names.labels, &trace->catalog, allowance / 12));
    pack_append(out, id, root, &data);
    names_free(&thinned.names);
    return thinned.work;
}

/* How well a trace packs shows only afterwards, so one that overruns is taken again, coarser. */
static bool append_within(struct buffer *out, const struct entry *entry, struct trace *trace,
                          struct share_of_page *share, const struct moment *moment)
{
    struct short_text id = format_short("process-%zu", entry->index);
    size_t start = out->count;
    for (uint64_t allowance = share->bytes / 4 * 3; allowance >= LEAST_ALLOWANCE; allowance /= 2) {
        share->spent += append_process_pack(out, id.text, trace, allowance, share->work, moment);
        if (out->count - start <= share->bytes)
            return true;
        out->count = start;
    }
    return false;
}

static bool append_entry(struct buffer *out, const struct entry *entry, struct share_of_page *share,
                         const struct moment *moment, struct buffer *complaints)
{
    CLEANUP(trace_close) struct trace trace;
    const char *path = entry->member->path, *problem = trace_load(&trace, path, NULL);
    trace.neighbours_kill_ns = entry->member->neighbours_kill_ns;
    source_code_attach(&trace);
    bool fits = !problem && append_within(out, entry, &trace, share, moment);
    if (!problem)
        problem = fits ? trace.damage : "its names alone are too long for the page";
    if (!problem && moment && moment->kind == AT_TIME && moment->time < trace_earliest(&trace))
        problem = "the ring no longer holds the moment that --at names; the page lacks it";
    if (problem)
        job_complain(complaints, path, problem);
    return fits;
}

bool page_write(FILE *out, struct job *job, const struct page_options *options,
                struct buffer *complaints)
{
    job_refresh(job);
    AUTO_FREE entry_list entries = rank_members(job);
    AUTO_FREE struct buffer packs = {0};
    uint64_t size = options->most_bytes ? options->most_bytes : PAGE_DEFAULT_BYTES;
    uint64_t room = max_u64(size, PAGE_LEAST_BYTES) - strlen(page_opening) - strlen(page_closing);
    uint64_t table_room = min_u64(room / 8, (entries.count + 2 * MOST_DETAILED) * ROW_BYTES * 2);
    uint64_t work = PAGE_WORK;
    room -= table_room;
    size_t count = min_u64(entries.count, min_u64(MOST_DETAILED, room / LEAST_SHARE));
    for (size_t i = 0; i < count; i++) {
        /* The first gets a third at least. What one leaves goes to the next. */
        struct share_of_page share = {
            .bytes = (room - packs.count) / min_u64(count - i, packs.count ? count : 3),
            .work = min_u64(PROCESS_WORK, packs.count ? work / (count - i) : work)};
        if (options->progress)
            options->progress("building the page", i, count);
        entries.items[i].is_detailed =
            append_entry(&packs, &entries.items[i], &share, options->moment, complaints);
        work -= min_u64(share.spent, share.work);
    }
    if (!packs.count)
        return false;
    append_job(&packs, &entries, table_room + room - packs.count, options->moment);
    fputs(page_opening, out);
    fwrite(packs.items, 1, packs.count, out);
    fputs(page_closing, out);
    return true;
}
