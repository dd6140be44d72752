#include "tools/input/contents.h"

#include "base/hash.h"
#include "tools/input/extract.h"
#include "tools/input/file_names.h"
#include "tools/input/held.h"
#include "tools/pickle/import.h"

#include <errno.h>
#include <sys/mman.h>
#include <sys/stat.h>

/* A bundle that was zipped again, as a CI system does with its artifacts, is two deep. */
enum { MOST_DEPTH = 2, TOTAL_EXPANSION = 100 };
#define FREE_TOTAL (4 * GIB)
/* A larger trace is unpacked only when it is opened, which for most ranks of a job is never. */
#define SMALL_TRACE MIB
/* To skip more than this in a compressed tar takes a noticeable time. */
#define SMALL_SKIP (64 * MIB)
/* libarchive looks at each byte of these, which is far slower than skipping a file. The headers of
 * UNPACK_MOST_ENTRIES files take 147 MiB in the POSIX format. */
#define MOST_HEADERS_AND_PADDING (256 * MIB)

#define TOO_DEEP "past the limit on nesting, which is one archive inside another"
#define OVERLAPS "the zip is damaged: its files claim more bytes than it has"
#define TOO_MANY_ARCHIVES \
    "the archives in it are past the limit of 512 files or 4 GiB; unpack it first"

struct result {
    char *path, *problem;
};

/* All that concerns the outermost file. */
struct listing {
    VEC(struct result) results;
    const char *origin;  /* its path, while its own entries are listed, if it can be reopened */
    const char *refusal; /* of all of it */
    int depth;           /* the archives around what is being listed */
    uint64_t entries, name_bytes, inner_archives, inner_bytes;
    uint64_t room; /* for all that is unpacked while it is listed */
    struct buffer conversion_problem;
};

/* One reading of an archive, from its first entry to its last. */
struct pass {
    const char *path;
    int fd;
    bool wants_traces; /* or else snapshots and archives */
    struct unpacker unpacker;
    struct hash_table indexes; /* by name, plus one */
    struct hash_table taken;   /* by name_key */
    uint64_t claimed, skipped, gaps, others;
};

static const char *list_packed(struct listing *listing, const char *path, int fd);

/* A file of no known format gets the complaint that suits its name. */
static const char *explain_unknown(const char *path, const char *problem)
{
    if (name_is_unsupported(path))
        return "cutrace unpacks only zip, tar, gzip, zstd, xz and bzip2; unpack it first";
    if (name_kind(path) == NAME_ARCHIVE)
        return "not a zip, or a tar in the POSIX or GNU format";
    if (name_kind(path) == NAME_SNAPSHOT)
        return "not a pickle of protocol 2 or later, as PyTorch writes";
    return problem;
}

static void add_result(struct listing *listing, const char *path, const char *problem)
{
    if (problem && strcmp(problem, NOT_A_TRACE) == 0)
        problem = explain_unknown(path, problem);
    *vec_push(&listing->results) =
        (struct result){memory_strdup(path), problem ? memory_strdup(problem) : NULL};
}

static const char *hold(struct listing *listing, const char *path, const struct scratch *file,
                        const struct origin *origin)
{
    const char *problem = held_add(path, file, origin);
    if (!problem)
        add_result(listing, path, NULL);
    return problem;
}

static void spend(struct listing *listing, uint64_t bytes)
{
    if (bytes > listing->room)
        listing->refusal = EXPANDS;
    listing->room = minus_or_zero(listing->room, bytes);
}

static const char *convert(struct listing *listing, const char *path, int fd, size_t size)
{
    AUTO_FREE struct buffer trace = {0};
    AUTO_FREE char *name = memory_printf("%.*s", (int)name_plain_length(path), path);
    CLEANUP(scratch_close) struct scratch file = {.fd = -1};
    void *bytes = mmap(NULL, size, PROT_READ, MAP_PRIVATE, fd, 0);
    if (bytes == MAP_FAILED)
        return strerror(errno);
    listing->conversion_problem.count = 0;
    bool converted = snapshot_import(&trace, bytes, size, name, &listing->conversion_problem);
    munmap(bytes, size);
    const char *problem =
        converted ? scratch_open(&file) : buffer_string(&listing->conversion_problem);
    problem = problem ? problem : scratch_write(&file, trace.items, trace.count, 0);
    return problem ? problem : hold(listing, path, &file, NULL);
}

static const char *list_copy(struct listing *listing, const char *path, const struct scratch *file,
                             enum file_kind kind)
{
    spend(listing, kind == FILE_SNAPSHOT ? file->size : file->filled);
    if (kind == FILE_TRACE)
        return hold(listing, path, file, NULL);
    if (kind == FILE_SNAPSHOT)
        return convert(listing, path, file->fd, file->size);
    const char *origin = listing->origin;
    listing->origin = NULL;
    const char *problem = list_packed(listing, path, file->fd);
    listing->origin = origin;
    return problem;
}

/* Whether an entry can be reached only by decompressing all those before it. */
static bool is_solid(const struct unpacker *unpacker)
{
    return unpacker->container == CONTAINER_TAR && unpacker->is_compressed;
}

static const char *list_entry(struct listing *listing, const char *path, struct unpacker *unpacker)
{
    const struct entry *entry = &unpacker->entry;
    CLEANUP(scratch_close) struct scratch file;
    struct file_type type;
    const char *problem = extract_start(unpacker, &file, &type);
    if (!problem && type.kind == FILE_TRACE && entry->size > SMALL_TRACE && listing->origin &&
        !is_solid(unpacker))
        return hold(listing, path, &file, &(struct origin){listing->origin, entry->index});
    problem = problem ? problem : extract_rest(unpacker, &file, &type);
    return problem ? problem : list_copy(listing, path, &file, type.kind);
}

/* A tar has the bytes of a file with several names once, under the first. */
static const char *list_hard_link(struct listing *listing, const char *path, struct pass *pass)
{
    struct unpacker again;
    uint64_t number = hash_get(&pass->indexes, hash_text(0, pass->unpacker.entry.original));
    if (!number)
        return "it is a link to a file that is not in the archive";
    const char *problem = unpack_open_at(&again, pass->fd, number - 1);
    problem = problem ? problem : list_entry(listing, path, &again);
    spend(listing, number * KIB + (is_solid(&again) ? unpack_position(&again) : 0));
    unpack_close(&again);
    return problem;
}

/* Returns whether it is refused. */
static bool take_entry(struct listing *listing, struct pass *pass, const char *name)
{
    const struct entry *entry = &pass->unpacker.entry;
    AUTO_FREE char *path = memory_printf("%s/%s", pass->path, name);
    const char *problem = NULL;
    if (hash_get(&pass->indexes, hash_text(0, name)))
        problem = "the archive has it twice";
    else if (entry->is_symlink)
        problem = "the archive has only a link to it";
    else if (hash_get(&pass->taken, name_key(name)))
        problem = NULL; /* it is there both plain and compressed */
    else if (entry->original)
        problem = list_hard_link(listing, path, pass);
    else
        problem = list_entry(listing, path, &pass->unpacker);
    if (problem)
        add_result(listing, path, problem);
    else
        hash_put(&pass->taken, name_key(name), 1);
    return problem;
}

/* A file whose name cannot be decoded may be anything, so it is no error if it is not a trace. */
static void try_nameless(struct listing *listing, struct pass *pass)
{
    AUTO_FREE char *path = memory_printf("%s/file %zu", pass->path, pass->unpacker.entry.index + 1);
    list_entry(listing, path, &pass->unpacker);
}

static void count_entry(struct listing *listing, struct pass *pass, enum name_kind kind)
{
    const struct entry *entry = &pass->unpacker.entry;
    listing->name_bytes += entry->name ? strlen(entry->name) : 0;
    if (++listing->entries > UNPACK_MOST_ENTRIES || listing->name_bytes > UNPACK_MOST_LIST)
        listing->refusal = TOO_MANY_FILES;
    /* Entries that share their bytes would expand without bound. */
    pass->claimed += entry->refusal ? 0 : entry->size;
    if (pass->unpacker.container == CONTAINER_ZIP &&
        pass->claimed / DEFLATE_MOST_EXPANSION > pass->unpacker.size)
        listing->refusal = OVERLAPS;
    pass->others += kind == NAME_SNAPSHOT || kind == NAME_ARCHIVE;
    if (kind == NAME_ARCHIVE) {
        listing->inner_archives++;
        listing->inner_bytes += min_u64(entry->size, MOST_PACKED_BYTES + 1);
    }
}

/* Returns NULL, or why the pass cannot go on from this entry. */
static const char *visit_entry(struct listing *listing, struct pass *pass)
{
    const struct entry *entry = &pass->unpacker.entry;
    bool is_listed = entry->name && (entry->is_file || entry->original || entry->is_symlink);
    enum name_kind kind = is_listed ? name_kind(entry->name) : NAME_OTHER;
    bool is_refused = false;
    if (pass->wants_traces)
        count_entry(listing, pass, kind);
    if (listing->refusal)
        return listing->refusal;
    if (kind != NAME_OTHER && (kind == NAME_TRACE) == pass->wants_traces)
        is_refused = take_entry(listing, pass, entry->name);
    else if (!entry->name && entry->is_file && pass->wants_traces)
        try_nameless(listing, pass);
    if (is_listed)
        hash_put(&pass->indexes, hash_text(0, entry->name), entry->index + 1);
    if (!is_solid(&pass->unpacker))
        return NULL;
    uint64_t unread = entry->has_ended ? 0 : entry->size;
    if (is_refused && unread > SMALL_SKIP)
        return "nothing after that file is read";
    pass->skipped += unread;
    pass->gaps += entry->gap;
    if (pass->gaps > MOST_HEADERS_AND_PADDING)
        return EXPANDS;
    return pass->skipped > GIB + DEFLATE_MOST_EXPANSION * pass->unpacker.size ? EXPANDS : NULL;
}

static const char *run_pass(struct listing *listing, struct pass *pass)
{
    const char *problem = NULL;
    pass->skipped = pass->gaps = 0;
    while (pass->unpacker.has_entry && !(problem = visit_entry(listing, pass)))
        unpack_next(&pass->unpacker);
    hash_clear(&pass->indexes);
    hash_clear(&pass->taken);
    return problem ? problem : pass->unpacker.problem;
}

/* An archive stands for its traces, or if it has none for its snapshots and archives. */
static const char *list_archive(struct listing *listing, struct pass *pass)
{
    size_t before = listing->results.count;
    const char *problem = run_pass(listing, pass);
    if (listing->results.count > before || listing->refusal || (problem && !pass->others))
        return problem;
    if (!pass->others)
        return pass->unpacker.container == CONTAINER_ZIP
                   ? "the zip holds no *" TRACE_SUFFIX " files, snapshots or archives"
                   : "the tar holds no *" TRACE_SUFFIX " files, snapshots or archives";
    if (listing->inner_archives > MOST_ARCHIVES || listing->inner_bytes > MOST_PACKED_BYTES)
        return TOO_MANY_ARCHIVES;
    unpack_close(&pass->unpacker);
    unpack_open(&pass->unpacker, pass->fd);
    pass->wants_traces = false;
    return run_pass(listing, pass);
}

static const char *list_packed(struct listing *listing, const char *path, int fd)
{
    struct pass pass = {.path = path, .fd = fd, .wants_traces = true};
    unpack_open(&pass.unpacker, fd);
    const char *problem = pass.unpacker.problem;
    /* libarchive undoes every compression at once, so a stream never holds another. */
    if (!problem && pass.unpacker.container == CONTAINER_STREAM) {
        problem = list_entry(listing, path, &pass.unpacker);
    } else if (!problem) {
        problem = ++listing->depth > MOST_DEPTH ? TOO_DEEP : list_archive(listing, &pass);
        listing->depth--;
    }
    unpack_close(&pass.unpacker);
    return problem;
}

static const char *list_file(struct listing *listing, const char *path, int fd)
{
    struct stat status;
    struct file_type type = {0};
    const char *problem = fstat(fd, &status) < 0 ? strerror(errno) : file_type_of(fd, &type);
    if (problem)
        return problem;
    uint64_t size = (uint64_t)status.st_size;
    listing->room = FREE_TOTAL + TOTAL_EXPANSION * size;
    if (type.kind == FILE_PACKED)
        return list_packed(listing, path, fd);
    if (type.kind == FILE_SNAPSHOT)
        return (problem = file_type_admit(&type, size)) ? problem
                                                        : convert(listing, path, fd, size);
    add_result(listing, path, NULL);
    return NULL;
}

void contents_list(const char *path, int fd, bool can_reopen, input_visitor *visit, void *context)
{
    struct listing listing = {.origin = can_reopen ? path : NULL};
    const char *problem = list_file(&listing, path, fd);
    if (problem)
        add_result(&listing, path, problem);
    if (listing.refusal)
        visit(context, path, listing.refusal);
    vec_each (result, &listing.results) {
        if (!listing.refusal)
            visit(context, result->path, result->problem);
        free(result->path);
        free(result->problem);
    }
    vec_free(&listing.results);
    vec_free(&listing.conversion_problem);
}
