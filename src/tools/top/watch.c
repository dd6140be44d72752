/* Keeps top's rows up to date with the job's traces. */
#include "tools/top/top.h"

#include "core/analysis/groups.h"
#include "core/analysis/summary.h"
#include "core/report/coverage.h"
#include "core/report/report.h"
#include "tools/symbols/native.h"

#include <sys/stat.h>
#include <time.h>

enum {
    GROWING_SHOWN = 5,
    COUNT_WIDTH = 18,
    SILENCE_SECONDS = 120, /* a recorder writes every second, but NFS caches times for a minute */
    MOST_BOOKMARKS = 256,
};

/* A process on another machine or in a container counts as running while its trace changes. */
static bool is_live(const struct member *member)
{
    struct stat file;
    if (member->identity.packing.is_packed || !member->identity.process_start)
        return false;
    if (member->ending != ENDED_UNKNOWN)
        return member->ending == ENDED_RUNNING;
    return stat(member->path, &file) == 0 &&
           (uint64_t)time(NULL) <
               SILENCE_SECONDS +
                   max_u64((uint64_t)file.st_mtime, member->identity.start_unix_ns / 1000000000 +
                                                        member->summary.time / 1000000);
}

static struct gpu_figures unread_figures(const struct member *member)
{
    uint64_t index = member->has_summary ? member->summary.device : UNKNOWN;
    uint64_t peak = member->has_summary ? member->summary.peak_allocated : UNKNOWN;
    return (struct gpu_figures){index,   UNKNOWN, UNKNOWN, peak,
                                UNKNOWN, UNKNOWN, {0},     member->summary.loss};
}

static void row_free(struct row *row)
{
    vec_free(&row->gpus);
    text_free(&row->detail);
    bookmark_free(&row->bookmark);
}

void watch_poll(struct watch *watch)
{
    AUTO_FREE __typeof__(watch->rows) old = watch->rows;
    CLEANUP(hash_clear) struct hash_table positions = {0};
    vec_each (row, &old)
        hash_put(&positions, row->key, (uint64_t)(row - old.items) + 1);
    watch->rows = (__typeof__(old)){0};
    watch->complaints.count = 0;
    watch->polls++;
    job_free(&watch->job);
    input_forget();
    job_find(&watch->job, &watch->request, &watch->complaints);
    vec_each (member, &watch->job.members) {
        uint64_t key = hash_bytes(member->path, strlen(member->path), member->identity.salt);
        uint64_t position = hash_get(&positions, key);
        struct row *row = vec_push(&watch->rows);
        *row = position ? old.items[position - 1] : (struct row){.key = key};
        if (position)
            old.items[position - 1] = (struct row){0};
        row->member = member;
        row->is_live = is_live(member);
        row->is_final &= !row->is_live;
        if (!row->read_in)
            *vec_reach(&row->gpus, 0) = unread_figures(member);
    }
    vec_each (row, &old)
        row_free(row);
    watch_sort(watch);
}

static int by_rank(const void *left, const void *right)
{
    const struct row *a = left, *b = right;
    return compare_u64((uintptr_t)a->member, (uintptr_t)b->member);
}

/* Failed rows first, then by the peak in the header, which even an unread row has. Adding one puts
 * UNKNOWN lowest. */
static int by_fullness(const void *left, const void *right)
{
    const struct summary *a = &((const struct row *)left)->member->summary,
                         *b = &((const struct row *)right)->member->summary;
    int order = !a->failures - !b->failures;
    order = order ? order : compare_u64(b->peak_allocated + 1, a->peak_allocated + 1);
    return order ? order : by_rank(left, right);
}

void watch_sort(struct watch *watch)
{
    vec_sort(&watch->rows, watch->fullest_first ? by_fullness : by_rank);
}

bool watch_is_stale(const struct watch *watch, const struct row *row)
{
    return !row->is_final && row->read_in != watch->polls;
}

static struct gpu_figures figures_of(const struct model *model, const struct device *device)
{
    const struct series *series = main_series(device->steps.series);
    struct totals totals = device_totals(device);
    uint64_t room = device_room(model, device);
    bool has_steps = series->kind != STEPS_NONE && series->kind != STEPS_TIME;
    return (struct gpu_figures){
        .index = device->index,
        .allocated = totals.allocated,
        .reserved = totals.reserved,
        .peak = device->watermarks[WATERMARK_PEAK].totals.allocated,
        .headroom = room == UNKNOWN ? UNKNOWN : minus_or_zero(room, trend_recent_peak(device)),
        .step = has_steps ? series->count + 1 : UNKNOWN,
        .trend = trend_of(series),
    };
}

static void append_growing_rows(struct text *out, const group_list *groups,
                                const struct site_shapes *shapes)
{
    struct text counts[GROWING_SHOWN] = {0};
    size_t shown = min_u64(groups->count, GROWING_SHOWN), width = COUNT_WIDTH;
    for (size_t i = 0; i < shown; i++) {
        text_group_count(&counts[i], shapes, &groups->items[i]);
        width = max_u64(width, counts[i].plain.count + 1);
    }
    for (size_t i = 0; i < shown; i++) {
        text_add(out, "{%12s}  %p%*s \t", SIZE((uint64_t)groups->items[i].total.bytes), &counts[i],
                 (int)(width - counts[i].plain.count), "");
        text_group_name(out, &groups->items[i]);
        text_add(out, "\n");
        text_free(&counts[i]);
    }
    if (shown < groups->count)
        text_add(out, "%12s  %*s and %zu more\n", "", (int)width, "", groups->count - shown);
}

static void append_growth(struct text *out, const struct trace *trace, const struct device *device,
                          const struct trend *trend)
{
    const struct series *series = main_series(device->steps.series);
    AUTO_FREE site_list sites = trend_sites(trend, &trace->model, device);
    CLEANUP(groups_free) group_list groups = groups_of(&trace->catalog, &sites);
    text_styled(out, STYLE_HEADING, "\nGROWING");
    text_add(out, " on GPU %u: still held from ", device->index);
    if (trend->by_clock)
        text_add(out, "a span of {%s}\n",
                 DURATION(series_step(series, trend->last).start -
                          series_step(series, trend->first).start));
    else
        text_add(out, "steps %" PRIu64 " to %" PRIu64 "\n", trend->first, trend->last - 1);
    struct evidence *born =
        shapes_born_in(&trace->model, device, series_step(series, trend->first).start,
                       series_step(series, trend->last).start);
    CLEANUP(site_shapes_free) struct site_shapes shapes = site_shapes_of(&trace->catalog, born);
    evidence_free(born);
    append_growing_rows(out, &groups, &shapes);
    if (!groups.count)
        text_add(out, "No one site has kept blocks throughout.\n");
}

static void append_largest(struct text *out, const struct trace *trace)
{
    const struct device *device = principal_device(&trace->model);
    if (!device)
        return;
    CLEANUP(profile_free) struct profile profile;
    profile_take(&profile, &trace->model, device, NULL);
    if (!profile.sites.count)
        return;
    text_styled(out, STYLE_HEADING, "\nLARGEST");
    text_add(out, " on GPU %u\n", device->index);
    struct evidence *live = shapes_born_in(&trace->model, device, 0, UINT64_MAX);
    text_sites(out, &trace->catalog, &profile.sites, live, trace->model.time);
    evidence_free(live);
}

static void describe(struct row *row, const struct trace *trace)
{
    const struct model *model = &trace->model;
    struct text *out = &row->detail;
    uint64_t ordinal;
    const struct failure *failure = failure_in_doubt(model, &ordinal);
    failure = failure ? failure : model->last_failure;
    if (failure) {
        text_styled(out, STYLE_WARNING, "Warning:");
        text_add(out, " A request for {%s} failed at ", SIZE(failure_request(failure)));
        text_site_name(out, &trace->catalog, failure->stack);
        text_add(out, "; see cutrace report.\n");
    }
    text_caveats(out, &model->coverage);
    if (trace->damage)
        text_note(out, "%s.", trace->damage);
    devices_each (device, model) {
        if (!is_gpu(device->index))
            continue;
        struct gpu_figures figures = figures_of(model, device);
        figures.loss = trace_loss(trace);
        *vec_push(&row->gpus) = figures;
        if (figures.trend.per_step > 0)
            append_growth(out, trace, device, &figures.trend);
    }
    append_largest(out, trace);
}

/* Keeps those of the rows that were read last. */
static void limit_bookmarks(struct watch *watch)
{
    struct row *oldest = NULL;
    size_t count = 0;
    vec_each (row, &watch->rows) {
        count += row->bookmark.chunk != 0;
        if (row->bookmark.chunk && (!oldest || row->read_in <= oldest->read_in))
            oldest = row;
    }
    if (count > MOST_BOOKMARKS)
        bookmark_free(&oldest->bookmark);
}

void watch_read(struct watch *watch, struct row *row)
{
    CLEANUP(trace_close) struct trace trace;
    const char *problem = row->is_live ? trace_load_from(&trace, row->member->path, &row->bookmark)
                                       : trace_load(&trace, row->member->path, NULL);
    if (!row->is_live)
        bookmark_free(&row->bookmark);
    row->read_in = watch->polls;
    row->is_final = !row->is_live;
    row->gpus.count = 0;
    text_free(&row->detail);
    native_lines_attach(&trace.catalog);
    if (problem) {
        text_styled(&row->detail, STYLE_WARNING, "Warning:");
        text_add(&row->detail, " Its trace cannot be read: %s.\n", problem);
    } else {
        describe(row, &trace);
    }
    if (!row->gpus.count)
        *vec_push(&row->gpus) = unread_figures(row->member);
    if (row->bookmark.chunk)
        limit_bookmarks(watch);
}

size_t watch_principal(const struct watch *watch)
{
    const struct member *principal = job_principal(&watch->job);
    size_t chosen = 0;
    double fastest = 0;
    vec_each (row, &watch->rows)
        chosen = row->member == principal ? (size_t)(row - watch->rows.items) : chosen;
    vec_each (row, &watch->rows) {
        vec_each (gpu, &row->gpus) {
            if (!principal->summary.failures && gpu->trend.per_second > fastest) {
                fastest = gpu->trend.per_second;
                chosen = (size_t)(row - watch->rows.items);
            }
        }
    }
    return chosen;
}

void watch_free(struct watch *watch)
{
    vec_each (row, &watch->rows)
        row_free(row);
    vec_free(&watch->rows);
    vec_free(&watch->complaints);
    job_free(&watch->job);
}
