#include "tools/fit/ranks.h"

#include "core/report/subject.h"
#include "tools/common/load.h"

/* The rank that is fullest at a small size need not be at a large one, so several are tried. */
enum { MOST_PROCESSES = 16 };

/* A process's use of one GPU, if that grows with the size. */
struct tenant {
    uint64_t gpu, from, until;
    const struct member *member;
};

struct survey {
    const struct sized_job *jobs;
    size_t count;
    const struct fit_question *question;
    struct forecast *tightest;
    size_t forecasts;
    VEC(struct tenant) tenants;
    bool shares_gpu;
};

static int fullest_first(const void *left, const void *right)
{
    const struct member *a = *(const struct member *const *)left;
    const struct member *b = *(const struct member *const *)right;
    int order = compare_u64(b->summary.peak_allocated + 1, a->summary.peak_allocated + 1);
    return order ? order : (a > b) - (a < b);
}

static bool is_alike(const struct member *a, const struct member *b)
{
    return a->identity.rank == b->identity.rank &&
           (a->identity.rank != UNKNOWN || a->summary.device == b->summary.device);
}

/* How many processes like it are fuller. */
static size_t place_of(const struct job *job, const struct member *member)
{
    size_t place = 0;
    vec_each (other, &job->members)
        place += is_alike(other, member) && fullest_first(&other, &member) < 0;
    return place;
}

/* Processes with no rank start in any order, so they go by their GPU and then by their peak. */
static const struct member *counterpart(const struct job *job, const struct job *own,
                                        const struct member *member)
{
    if (job->members.count == 1 && own->members.count == 1)
        return job->members.items;
    size_t place = place_of(own, member);
    vec_each (other, &job->members)
        if (is_alike(other, member) && place_of(job, other) == place)
            return other;
    return NULL;
}

/* From the least to the most telling. */
static int precedence_of(const struct forecast *forecast)
{
    return forecast->is_constant ? 0 : forecast->refusal.plain.count ? 2 : 1;
}

static bool is_tighter(const struct forecast *a, const struct forecast *b)
{
    int order = precedence_of(a) - precedence_of(b);
    order = order ? order : compare_u64(b->largest, a->largest);
    return order ? order > 0 : a->at.allocated > b->at.allocated;
}

/* The answer is the tighter one's, except where the other has a tighter figure. */
static void keep_tighter(struct forecast *kept, struct forecast other)
{
    if (is_tighter(&other, kept)) {
        struct forecast swapped = *kept;
        *kept = other;
        other = swapped;
    }
    if (precedence_of(kept) == precedence_of(&other)) {
        kept->largest_expandable = min_u64(kept->largest_expandable, other.largest_expandable);
        kept->largest_with_workspaces =
            min_u64(kept->largest_with_workspaces, other.largest_with_workspaces);
        kept->at.allocated = max_u64(kept->at.allocated, other.at.allocated);
        kept->at.reserved = max_u64(kept->at.reserved, other.at.reserved);
        if (kept->at.verdict != SIZE_TOO_LARGE && other.at.verdict != SIZE_FITS)
            kept->at.verdict = other.at.verdict;
    }
    forecast_free(&other);
}

static void add_tenant(struct survey *survey, const struct member *member,
                       const struct trial *trial)
{
    const char *uuid = trial->trace.catalog.devices[trial->device].uuid;
    if (!uuid)
        return;
    uint64_t from = member->identity.start_unix_ns;
    struct tenant tenant = {gpu_key(uuid), from, from + trial->trace.model.time * 1000, member};
    vec_each (other, &survey->tenants)
        survey->shares_gpu |= other->gpu == tenant.gpu && other->member != member &&
                              strcmp(other->member->identity.host, member->identity.host) == 0 &&
                              other->from < tenant.until && tenant.from < other->until;
    *vec_push(&survey->tenants) = tenant;
}

static bool survey_device(struct survey *survey, const struct member *member, struct trial *trials,
                          uint16_t index)
{
    for (size_t i = 0; i < survey->count; i++) {
        trials[i].device = index;
        if (!trial_device(&trials[i]) || !trial_device(&trials[i])->has_tensors) {
            print_error("the run of size %" PRIu64 " has no tensors on %s, where the largest has",
                        trials[i].size, device_name(index).text);
            return false;
        }
    }
    struct forecast forecast;
    forecast_make(&forecast, trials, survey->count, survey->question);
    if (!forecast.is_constant)
        add_tenant(survey, member, &trials[survey->count - 1]);
    if (survey->forecasts++)
        keep_tighter(survey->tightest, forecast);
    else
        *survey->tightest = forecast;
    return true;
}

static bool load_trial(struct trial *trial, const struct sized_job *sized,
                       const struct member *member)
{
    if (!load_member(&trial->trace, member, NULL))
        return false;
    trial->size = sized->size;
    trial->was_stopped =
        sized->was_stopped || (trial->trace.ending != ENDED_EXIT && member->identity.pid);
    warn_of_damage(&trial->trace, member);
    /* The header's summary can be a second older than the trace. */
    if (trial->trace.model.last_failure)
        print_error("the run of size %" PRIu64 " ran out of memory; see cutrace report %s",
                    sized->size, sized->path);
    return !trial->trace.model.last_failure;
}

static bool survey_process(struct survey *survey, const struct member *member)
{
    const struct sized_job *last = &survey->jobs[survey->count - 1];
    AUTO_FREE struct trial *trials = memory_zeroed(survey->count * sizeof *trials);
    size_t opened = 0;
    bool is_loaded = true;
    while (is_loaded && opened < survey->count) {
        const struct sized_job *sized = &survey->jobs[opened];
        const struct member *same = counterpart(&sized->job, &last->job, member);
        if (!same)
            print_error("the run of size %" PRIu64 " has no process to match %s of size %" PRIu64,
                        sized->size, process_name(&member->identity).text, last->size);
        is_loaded = same && load_trial(&trials[opened++], sized, same);
    }
    if (is_loaded)
        devices_each (device, &trials[survey->count - 1].trace.model)
            if (is_loaded && is_gpu(device->index) && device->has_tensors)
                is_loaded = survey_device(survey, member, trials, device->index);
    while (opened)
        trace_close(&trials[--opened].trace);
    return is_loaded;
}

bool forecast_job(struct forecast *forecast, const struct sized_job *jobs, size_t count,
                  const struct fit_question *question)
{
    struct survey survey = {jobs, count, question, .tightest = forecast};
    AUTO_FREE VEC(const struct member *) members = {0};
    vec_each (member, &jobs[count - 1].job.members)
        *vec_push(&members) = member;
    vec_sort(&members, fullest_first);
    size_t tried = min_u64(members.count, MOST_PROCESSES);
    bool is_read = true;
    for (size_t i = 0; is_read && i < tried; i++) {
        progress_show("fitting the curves", i, tried);
        is_read = survey_process(&survey, members.items[i]);
    }
    progress_end();
    vec_free(&survey.tenants);
    if (is_read && !survey.forecasts)
        print_error("the traces show no tensors; fit needs PyTorch's own caching allocator, and "
                    "CUTRACE_OFF without tensor");
    if (!is_read || !survey.forecasts)
        return false;
    if (survey.shares_gpu && !forecast->refusal.plain.count) {
        text_free(&forecast->no_largest);
        forecast->largest = forecast->largest_expandable = UNKNOWN;
        forecast->largest_with_workspaces = UNKNOWN;
        forecast->at.verdict = SIZE_UNJUDGED;
        text_add(&forecast->no_largest,
                 "Several processes share a GPU, and all grow with the size.");
    }
    if (tried < members.count)
        text_add(text_list_add(&forecast->notes),
                 "Of the job's %zu processes, only the %zu fullest were tried.", members.count,
                 tried);
    return true;
}
