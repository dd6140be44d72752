#include "tools/input/held.h"

#include "base/hash.h"
#include "tools/input/extract.h"
#include "tools/input/source.h"
#include "trace/header.h"

#include <unistd.h>

struct held_trace {
    uint64_t offset, size; /* in the shared file */
    char *origin;
    size_t index;
};

static struct {
    struct scratch file;
    VEC(struct held_trace) traces;
    struct hash_table by_path; /* an index in `traces`, plus one */
    /* The archive that a trace last came from stays open, so that its list of files is not read
     * again for each of a job's ranks. */
    struct {
        const char *path; /* NULL if none is open */
        int fd;
        struct unpacker unpacker;
    } last;
} held = {.file.fd = -1};

const char *held_add(const char *path, const struct scratch *file, const struct origin *origin)
{
    const char *problem = held.file.fd < 0 ? scratch_open(&held.file) : NULL;
    struct held_trace trace = {.offset = held.file.size,
                               .size = origin ? min_u64(file->size, HEADER_SIZE) : file->size};
    if (problem || (problem = scratch_append(&held.file, file->fd, 0, trace.size))) {
        /* What was written in part must not show through the holes of the next. */
        held.file.size = trace.offset + trace.size * (held.file.fd >= 0);
        return problem;
    }
    trace.origin = origin ? memory_strdup(origin->path) : NULL;
    trace.index = origin ? origin->index : 0;
    *vec_push(&held.traces) = trace;
    hash_put(&held.by_path, hash_text(0, path), held.traces.count);
    return NULL;
}

bool held_has(const char *path)
{
    return hash_get(&held.by_path, hash_text(0, path));
}

static void close_origin(void)
{
    if (held.last.path) {
        unpack_close(&held.last.unpacker);
        close(held.last.fd);
    }
    held.last.path = NULL;
}

/* Leaves `held.last` at the trace's entry. libarchive can only go forward, or start over. */
static const char *seek_entry(const struct held_trace *trace)
{
    struct unpacker *unpacker = &held.last.unpacker;
    if (held.last.path && strcmp(held.last.path, trace->origin) == 0 &&
        unpacker->entry.index < trace->index && !unpack_skip_to(unpacker, trace->index))
        return NULL;
    close_origin();
    const char *problem = source_open(trace->origin, &held.last.fd);
    if (problem)
        return problem;
    held.last.path = trace->origin;
    return unpack_open_at(unpacker, held.last.fd, trace->index);
}

static const char *unpack_again(const struct held_trace *trace, struct scratch *file)
{
    struct unpacker *unpacker = &held.last.unpacker;
    struct file_type type;
    const char *problem = seek_entry(trace);
    problem = problem ? problem : extract_start(unpacker, file, &type);
    problem = problem ? problem : extract_rest(unpacker, file, &type);
    if (problem || unpacker->entry.damage || unpacker->container == CONTAINER_STREAM)
        close_origin();
    return problem;
}

const char *held_open(const char *path, bool header_only, struct scratch *file)
{
    const struct held_trace *trace =
        &held.traces.items[hash_get(&held.by_path, hash_text(0, path)) - 1];
    *file = (struct scratch){.fd = -1};
    if (trace->origin && !header_only)
        return unpack_again(trace, file);
    uint64_t size = header_only ? min_u64(trace->size, HEADER_SIZE) : trace->size;
    const char *problem = scratch_open(file);
    return problem ? problem : scratch_append(file, held.file.fd, trace->offset, size);
}

void held_forget(void)
{
    close_origin();
    vec_each (trace, &held.traces)
        free(trace->origin);
    vec_free(&held.traces);
    hash_clear(&held.by_path);
    scratch_close(&held.file);
}
