#include "tools/input/job.h"

#include "base/hash.h"
#include "tools/input/file_names.h"

#include <inttypes.h>

/* A rank that left no final summary is read if the job is small, or if its trace is within its
 * share of these bytes. Otherwise its row is its last summary, which is up to a second old. */
#define BYTES_READ (64 * MIB)
enum { MOST_READ = 32, JOBS_LISTED = 10 };

void job_complain(struct buffer *complaints, const char *path, const char *problem)
{
    AUTO_FREE char *shown = printable_copy(path);
    buffer_printf(complaints, "cutrace: %s: %s\n", shown, problem);
}

struct search {
    struct job *job;
    struct buffer *complaints;
};

static void add_member(void *context, const char *path, const char *problem)
{
    const struct search *search = context;
    struct reader reader = {.fd = -1};
    problem = problem ? problem : input_peek(&reader, path);
    if (problem) {
        job_complain(search->complaints, path, problem);
    } else {
        enum ending ending = ending_of(&reader);
        /* The summary is up to a second older than the end, until job_refresh reads the trace. */
        if (!reader.summary.exited && ending != ENDED_RUNNING && reader.identity.pid &&
            !reader.identity.packing.is_packed)
            reader.summary.loss = max_u64(reader.summary.loss, LOSS_END);
        *vec_push(&search->job->members) = (struct member){.path = memory_strdup(path),
                                                           .identity = reader.identity,
                                                           .summary = reader.summary,
                                                           .has_summary = reader.has_summary,
                                                           .ending = ending,
                                                           .file_size = reader.file_size};
        reader.identity = (struct identity){0};
        reader.summary.failure_site = NULL;
    }
    reader_close(&reader);
}

static void member_free(struct member *member)
{
    free(member->path);
    identity_free(&member->identity);
    free(member->summary.failure_site);
}

static int newest_first(const void *left, const void *right)
{
    const struct member *a = left, *b = right;
    return compare_u64(b->identity.start_unix_ns, a->identity.start_unix_ns);
}

/* A bundle starts when its job does, and has less of it. */
static int newest_original_first(const void *left, const void *right)
{
    const struct member *a = left, *b = right;
    int order = newest_first(a, b);
    return order ? order : a->identity.packing.is_packed - b->identity.packing.is_packed;
}

static uint64_t copy_key(const struct member *member)
{
    const struct identity *identity = &member->identity;
    uint64_t key = hash_text(name_key(path_leaf(member->path)), identity->job);
    key = hash_step(hash_text(key, identity->host), identity->start_unix_ns);
    return hash_step(hash_step(hash_step(key, identity->salt), identity->pid), identity->rank);
}

static bool has_more(const struct member *a, const struct member *b)
{
    int order = compare_u64(a->summary.failures, b->summary.failures);
    order = order ? order : compare_u64(a->summary.exited, b->summary.exited);
    order = order ? order : compare_u64(a->summary.time, b->summary.time);
    return order ? order > 0 : a->identity.packing.trimming < b->identity.packing.trimming;
}

/* Where nodes share a disk, what is fetched from each has every rank's trace. */
static void drop_copies(struct job *job)
{
    CLEANUP(hash_clear) struct hash_table positions = {0};
    size_t kept = 0;
    vec_each (member, &job->members) {
        uint64_t key = copy_key(member), position = hash_get(&positions, key);
        struct member *first = position ? &job->members.items[position - 1] : NULL;
        if (!first) {
            job->members.items[kept++] = *member;
            hash_put(&positions, key, kept);
        } else if (has_more(member, first)) {
            member_free(first);
            *first = *member;
        } else {
            member_free(member);
        }
    }
    job->members.count = kept;
}

static int by_rank(const void *left, const void *right)
{
    const struct member *a = left, *b = right;
    int order = compare_u64(a->identity.rank, b->identity.rank);
    return order ? order : newest_first(right, left);
}

/* Returns how many jobs there are, and lists the newest. */
static size_t list_jobs(const struct job *job, struct buffer *names)
{
    CLEANUP(hash_clear) struct hash_table seen = {0};
    vec_each (member, &job->members) {
        const char *name = member->identity.job;
        uint64_t key = hash_text(0, name);
        if (!hash_get(&seen, key) && seen.count < JOBS_LISTED)
            buffer_printf(names, "%s%s", seen.count ? ", " : "", name);
        hash_put(&seen, key, 1);
    }
    return seen.count;
}

static void keep_matching(struct job *job, const char *name, uint64_t rank, uint64_t pid)
{
    size_t kept = 0;
    vec_each (member, &job->members) {
        /* A process with no launcher is its own rank 0. */
        uint64_t own = member->identity.rank == UNKNOWN ? 0 : member->identity.rank;
        if (strcmp(member->identity.job, name) == 0 && (rank == UNKNOWN || own == rank) &&
            (!pid || member->identity.pid == pid))
            job->members.items[kept++] = *member;
        else
            member_free(member);
    }
    job->members.count = kept;
}

static int by_job_and_start(const void *left, const void *right)
{
    const struct member *a = left, *b = right;
    int order = strcmp(a->identity.job, b->identity.job);
    return order ? order : newest_first(right, left);
}

struct run {
    struct hash_table ends; /* by rank */
    uint64_t end, world_size;
};

/* Ranks of one run may follow each other, if one fails before another's first allocation. */
static bool begins_new_run(const struct run *run, const struct identity *identity)
{
    const uint64_t longest_gap_ns = (uint64_t)30 * 60 * 1000000000;
    uint64_t start = identity->start_unix_ns;
    uint64_t same_rank_end = hash_get(&run->ends, hash_step(0, identity->rank));
    if (identity->job_is_given || !run->end)
        return false;
    if (identity->rank == UNKNOWN) /* under any other name, it is a worker of one live parent */
        return starts_with(identity->job, "slurm-") && run->end < start;
    return (same_rank_end && same_rank_end < start) ||
           (run->end < start &&
            (identity->world_size != run->world_size || start - run->end > longest_gap_ns));
}

static void join_run(struct run *run, const struct member *member)
{
    const struct identity *identity = &member->identity;
    uint64_t key = hash_step(0, identity->rank);
    uint64_t end = member->ending == ENDED_RUNNING
                       ? UINT64_MAX
                       : identity->start_unix_ns + member->summary.time * 1000;
    hash_put(&run->ends, key, max_u64(hash_get(&run->ends, key), end));
    run->end = max_u64(run->end, end);
    run->world_size = identity->rank == UNKNOWN ? run->world_size : identity->world_size;
}

static void rename_run(struct member *first, const struct member *end, size_t run)
{
    for (; first < end; first++) {
        char *name = memory_printf("%s@%zu", first->identity.job, run);
        free(first->identity.job);
        first->identity.job = name;
    }
}

/* A rendezvous or a Slurm step serves one run after another. The last keeps the name, and the
 * earlier ones become NAME@1, NAME@2 and so on. */
static void split_runs(struct job *job)
{
    struct run run = {0};
    vec_sort(&job->members, by_job_and_start);
    struct member *first = job->members.items;
    size_t number = 1;
    vec_each (member, &job->members) {
        bool same_job = strcmp(member->identity.job, first->identity.job) == 0;
        if (!same_job || begins_new_run(&run, &member->identity)) {
            if (same_job)
                rename_run(first, member, number);
            number = same_job ? number + 1 : 1;
            first = member;
            hash_clear(&run.ends);
            run = (struct run){0};
        }
        join_run(&run, member);
    }
    hash_clear(&run.ends);
}

/* The members must be newest first. */
static const char *name_wanted(const struct job *job, const struct job_request *request)
{
    const char *name = request->name ? request->name : job->members.items->identity.job;
    bool is_past = false;
    vec_each (member, &job->members) {
        bool is_own = strcmp(member->identity.job, name) == 0;
        if (request->takes_previous && is_past && !is_own)
            return member->identity.job;
        is_past |= is_own;
    }
    return name;
}

static void share_host_kills(struct job *job)
{
    CLEANUP(hash_clear) struct hash_table kills = {0};
    for (int pass = 0; pass < 2; pass++) {
        vec_each (member, &job->members) {
            const struct identity *identity = &member->identity;
            uint64_t host = hash_text(0, identity->host);
            uint64_t seen = identity->start_unix_ns + member->summary.host_kill_time * 1000;
            member->neighbours_kill_ns = hash_get(&kills, host);
            if (member->summary.host_kill_time && seen > member->neighbours_kill_ns)
                hash_put(&kills, host, seen);
        }
    }
}

static uint64_t count_absent_ranks(const struct job *job)
{
    CLEANUP(hash_clear) struct hash_table ranks = {0};
    uint64_t world_size = 0;
    vec_each (member, &job->members) {
        const struct identity *identity = &member->identity;
        if (identity->world_size == UNKNOWN || identity->rank >= identity->world_size)
            continue;
        world_size = max_u64(world_size, identity->world_size);
        hash_put(&ranks, hash_step(0, identity->rank), 1);
    }
    return world_size - ranks.count;
}

static void choose_job(struct job *job, const struct job_request *request,
                       struct buffer *complaints)
{
    AUTO_FREE struct buffer names = {0}, problem = {0};
    drop_copies(job);
    split_runs(job);
    vec_sort(&job->members, newest_original_first);
    job->other_jobs = list_jobs(job, &names) - 1;
    AUTO_FREE char *name = printable_copy(name_wanted(job, request));
    keep_matching(job, name, UNKNOWN, 0);
    share_host_kills(job);
    job->absent_ranks = count_absent_ranks(job);
    if (!job->members.count)
        buffer_printf(&problem, "no job named %s; the newest are: %s", name, buffer_string(&names));
    keep_matching(job, name, UNKNOWN, request->pid);
    if (!job->members.count && !problem.count)
        buffer_printf(&problem, "job %s has no trace of pid %" PRIu64, name, request->pid);
    keep_matching(job, name, request->rank, 0);
    if (!job->members.count && !problem.count)
        buffer_printf(&problem, "job %s has no trace of rank %" PRIu64, name, request->rank);
    if (problem.count)
        job_complain(complaints, request->path, buffer_string(&problem));
    vec_sort(&job->members, by_rank);
}

bool job_find(struct job *job, const struct job_request *request, struct buffer *complaints)
{
    *job = (struct job){0};
    input_list(request->path, add_member, &(struct search){job, complaints});
    if (job->members.count)
        choose_job(job, request, complaints);
    return job->members.count;
}

void job_refresh(struct job *job)
{
    vec_each (member, &job->members) {
        bool is_final = member->summary.exited || member->identity.packing.is_packed;
        bool is_slow =
            job->members.count > MOST_READ && member->file_size > BYTES_READ / job->members.count;
        if (member->has_summary && (is_final || is_slow))
            continue;
        CLEANUP(trace_close) struct trace trace;
        if (!trace_load(&trace, member->path, NULL)) {
            free(member->summary.failure_site);
            member->summary = summary_with_lost_failure(&trace, true);
            member->ending = trace.ending;
        }
    }
}

bool member_went_on(const struct member *member)
{
    return member->summary.failures && member->summary.allocations_since > FEW_ALLOCATIONS;
}

static int failure_class(const struct member *member)
{
    return !member->summary.failures ? 2 : member_went_on(member);
}

static uint64_t failure_instant(const struct member *member)
{
    return member->summary.failures
               ? member->identity.start_unix_ns + member->summary.failure_time * 1000
               : UINT64_MAX;
}

const struct member *job_principal(const struct job *job)
{
    const struct member *best = job->members.items;
    vec_each (member, &job->members) {
        int order = failure_class(member) - failure_class(best);
        order = order ? order : compare_u64(failure_instant(member), failure_instant(best));
        /* UNKNOWN is the largest number, so adding one makes it the lowest. */
        if (order < 0 ||
            (!order && member->summary.peak_allocated + 1 > best->summary.peak_allocated + 1))
            best = member;
    }
    return best;
}

const struct member *job_earliest(const struct job *job)
{
    const struct member *earliest = job->members.items;
    /* A snapshot with no clock starts at 0, so taking one away puts it last. */
    vec_each (member, &job->members)
        if (member->identity.start_unix_ns - 1 < earliest->identity.start_unix_ns - 1)
            earliest = member;
    return earliest;
}

void job_free(struct job *job)
{
    vec_each (member, &job->members)
        member_free(member);
    vec_free(&job->members);
}
