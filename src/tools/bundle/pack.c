/* Divides a bundle's size among a job's traces. Every process first gets room for a checkpoint, or
 * an equal part of three quarters of the size. The rest is for events. The process that failed
 * first gets those first, then others that failed, and healthy ones last. */
#include "tools/bundle/bundle.h"

#include "tools/input/folder.h"
#include "tools/input/unpack.h"
#include "tools/output/print.h"

#include <inttypes.h>
#include <pwd.h>
#include <sys/stat.h>
#include <unistd.h>

/* In a zip: the bytes of a trace that has only its totals, and what a header adds to any other. */
enum { LEAST_COST = 878, COST_OF_A_HEADER = 1070, MOST_TRACES = UNPACK_MOST_ENTRIES - 16 };
enum priority { PRINCIPAL, FAILED, HEALTHY, PRIORITIES };

struct share {
    struct bundle_row *row;
    enum priority priority;
    struct estimate estimate;
    uint64_t minimum;
};

typedef VEC(struct share) share_list;

static void learn_user(struct scrubber *scrubber, const char *name)
{
    if (name)
        scrubber_learn_user(scrubber, name, strlen(name));
}

static void learn_account(struct scrubber *scrubber, uid_t id)
{
    const struct passwd *account = getpwuid(id);
    learn_user(scrubber, account ? account->pw_name : NULL);
}

static void learn_names(struct scrubber *scrubber, const struct job *job)
{
    AUTO_FREE struct buffer unused = {0};
    struct stat status;
    char host[NAME_LIMIT + 1] = "";
    vec_each (member, &job->members)
        scrub_host(scrubber, &unused, member->identity.host);
    if (gethostname(host, NAME_LIMIT) == 0)
        scrub_host(scrubber, &unused, host);
    learn_user(scrubber, getenv("USER"));
    learn_user(scrubber, getenv("LOGNAME"));
    learn_user(scrubber, getenv("SUDO_USER"));
    const char *home = getenv("HOME");
    learn_user(scrubber, home ? path_leaf(home) : NULL);
    learn_account(scrubber, getuid());
    if (stat(job->members.items->path, &status) == 0)
        learn_account(scrubber, status.st_uid);
}

static int by_priority(const void *left, const void *right)
{
    const struct share *a = left, *b = right;
    int order = (int)a->priority - (int)b->priority;
    return order ? order : (a->row > b->row) - (a->row < b->row);
}

/* What a small trace leaves of its share goes to the larger ones after it. */
static int by_priority_and_size(const void *left, const void *right)
{
    const struct share *a = left, *b = right;
    int order = a->priority == b->priority ? compare_u64(a->estimate.whole, b->estimate.whole) : 0;
    return order ? order : by_priority(left, right);
}

static share_list gather_shares(struct bundle *bundle, const struct job *job, uint64_t room)
{
    share_list shares = {0};
    const struct member *principal = job_principal(job);
    vec_each (row, &bundle->rows) {
        const struct member *member = row->member;
        *vec_push(&shares) = (struct share){row, .priority = member == principal        ? PRINCIPAL
                                                             : member->summary.failures ? FAILED
                                                                                        : HEALTHY};
    }
    vec_sort(&shares, by_priority);
    size_t count = min_u64(min_u64(shares.count, MOST_TRACES), room / 8 * 7 / LEAST_COST), kept = 0;
    for (size_t i = 0; i < count; i++) {
        struct share share = shares.items[i];
        progress_show("measuring traces", i, count);
        share.row->problem = rewrite_measure(share.row->member->path, &share.estimate);
        uint64_t wanted =
            min_u64(share.estimate.checkpoint, share.estimate.whole) + COST_OF_A_HEADER;
        share.minimum = max_u64(LEAST_COST, min_u64(wanted, room / 4 * 3 / count));
        if (!share.row->problem)
            shares.items[kept++] = share;
    }
    shares.count = kept;
    vec_sort(&shares, by_priority_and_size);
    return shares;
}

/* What the shares that are still to be packed add up to. */
struct remaining {
    uint64_t minimums, failed_sizes;
    uint64_t counts[PRIORITIES];
};

static struct remaining add_up(const share_list *shares)
{
    struct remaining all = {0};
    vec_each (share, shares) {
        all.minimums += share->minimum;
        all.failed_sizes += share->priority == FAILED ? share->estimate.whole : 0;
        all.counts[share->priority]++;
    }
    return all;
}

/* The room that the next share gets, out of `left`. */
static uint64_t allot_room(struct remaining *rest, const struct share *share, uint64_t left)
{
    uint64_t surplus = left - min_u64(left, rest->minimums);
    rest->minimums -= share->minimum;
    if (share->priority == PRINCIPAL)
        return share->minimum + surplus - min_u64(rest->failed_sizes, surplus / 3);
    return share->minimum + surplus / max_u64(1, rest->counts[share->priority]--);
}

static char *name_trace(const struct identity *identity, const char *host, struct hash_table *taken)
{
    static const char plain[] = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-_";
    struct buffer name = {0};
    buffer_printf(&name, BUNDLE_TRACES "/");
    host = strspn(host, plain) ? host : "host";
    if (identity->rank != UNKNOWN)
        buffer_printf(&name, "rank%" PRIu64 "-", identity->rank);
    buffer_printf(&name, "%.*s-%" PRIu64, (int)min_u64(strspn(host, plain), 16), host,
                  identity->pid);
    uint64_t key = hash_bytes(name.items, name.count, 0);
    hash_put(taken, key, hash_get(taken, key) + 1);
    if (hash_get(taken, key) > 1)
        buffer_printf(&name, ".%" PRIu64, hash_get(taken, key));
    buffer_printf(&name, TRACE_SUFFIX);
    return (char *)buffer_string(&name);
}

/* A job's name may hold a host's, an address or a project's. */
static char *name_job(const struct job *job, enum privacy privacy)
{
    const struct identity *identity = &job->members.items->identity;
    struct buffer name = {0};
    if (privacy == PRIVACY_NONE)
        buffer_printf(&name, "%.*s", NAME_LIMIT, identity->job);
    else
        buffer_printf(&name, "job-%04" PRIx64, identity->salt & 0xffff);
    return (char *)buffer_string(&name);
}

static void pack_shares(const share_list *shares, struct scrubber *scrubber, const char *job,
                        uint64_t room)
{
    CLEANUP(hash_clear) struct hash_table names = {0};
    struct remaining rest = add_up(shares);
    uint64_t spent = 0;
    size_t reduction = 0;
    vec_each (share, shares) {
        struct bundle_row *row = share->row;
        progress_show("packing traces", (size_t)(share - shares->items), shares->count);
        AUTO_FREE char *host = memory_strdup(row->member->identity.host);
        host[strnlen(host, NAME_LIMIT)] = '\0';
        scrub_in_place(scrubber, scrub_host, &host);
        struct rewrite_request rewrite = {row->member->path, host, job,
                                          allot_room(&rest, share, room - spent), reduction};
        row->problem = rewrite_trace(&row->packed, &rewrite, scrubber);
        reduction = row->packed.reduction;
        if (!row->problem && spent + row->packed.cost <= room) {
            row->name = name_trace(&row->member->identity, host, &names);
            spent += row->packed.cost;
        } else {
            vec_free(&row->packed.bytes);
        }
    }
}

void bundle_pack(struct bundle *bundle, struct job *job, enum privacy privacy, uint64_t room)
{
    CLEANUP(scrubber_free) struct scrubber scrubber = {.privacy = privacy};
    *bundle = (struct bundle){.privacy = privacy};
    learn_names(&scrubber, job);
    if (job->members.count > 1)
        job_refresh(job);
    scrubber.key = job_principal(job)->identity.salt;
    vec_each (member, &job->members)
        *vec_push(&bundle->rows) = (struct bundle_row){.member = member};
    AUTO_FREE share_list shares = gather_shares(bundle, job, room);
    AUTO_FREE char *name = name_job(job, privacy);
    pack_shares(&shares, &scrubber, name, room);
}

void bundle_add(struct bundle *bundle, const char *name, const char *purpose, struct buffer *bytes)
{
    *vec_push(&bundle->files) = (struct bundle_file){name, purpose, *bytes};
    *bytes = (struct buffer){0};
}

void bundle_free(struct bundle *bundle)
{
    vec_each (row, &bundle->rows) {
        free(row->name);
        vec_free(&row->packed.bytes);
    }
    vec_each (file, &bundle->files)
        vec_free(&file->bytes);
    vec_free(&bundle->rows);
    vec_free(&bundle->files);
}
