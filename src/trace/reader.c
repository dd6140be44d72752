#include "trace/reader.h"

#include "base/host.h"
#include "trace/mapped_queue.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

/* Limits on the work that a forged file can cause. See docs/reference/input-limits.md. */
#define FREE_EXPANSION (32 * MIB)
enum { MOST_EXPANSION = 1000, FREE_CHUNKS = 100000, LEAST_MEAN_CHUNK = 256 };

const char *reader_open_file(const char *path, int *fd)
{
    struct stat status;
    /* Without O_NONBLOCK a named pipe would hang the open. */
    *fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (*fd < 0)
        return strerror(errno);
    if (fstat(*fd, &status) == 0 && S_ISREG(status.st_mode))
        return NULL;
    close(*fd);
    *fd = -1;
    return "not a regular file";
}

const char *reader_adopt(struct reader *reader, int fd)
{
    struct stat status;
    uint8_t header[HEADER_SIZE] = {0};
    *reader = (struct reader){.fd = fd};
    if (fstat(fd, &status) < 0)
        return strerror(errno);
    reader->file_size = (uint64_t)status.st_size;
    size_t size = min_u64(reader->file_size, sizeof header);
    int error = file_read_at(reader->fd, header, size, 0);
    if (error)
        return strerror(-error);
    const char *problem = header_decode(header, size, &reader->identity);
    if (problem)
        return problem;
    reader->has_summary = summary_decode(header, size, &reader->summary);
    struct tail_index index;
    memcpy(&index, header + INDEX_OFFSET, sizeof index);
    reader->has_index = index.checksum == tail_index_checksum(&index, reader->identity.salt);
    if (reader->has_index)
        reader->index = index;
    return NULL;
}

/* This must come before the ring is scanned. A live writer puts events in a chunk before it drops
 * them from the tail, so in this order none is missed. */
static void copy_tail(struct reader *reader)
{
    struct tail_index *index = &reader->index;
    if (reader->identity.queue_size) {
        reader->has_index = mapped_queue_copy(reader->fd, reader->identity.size_limit,
                                              reader->identity.queue_size, index, &reader->tail);
        return;
    }
    size_t size = index->size <= TAIL_MAX_SIZE && index->offset <= TRACE_MAX_SIZE ? index->size : 0;
    reader->tail = (struct buffer){memory_zeroed(size), size, size};
    file_read_at(reader->fd, reader->tail.items, size, index->offset); /* pieces have checksums */
}

/* Adds the chunks that start in `size` bytes from `offset`. Returns how far to move on. */
static uint64_t scan_window(struct reader *reader, const uint8_t *window, size_t size,
                            uint64_t offset)
{
    struct chunk chunk;
    uint64_t at = 0, starts = size - sizeof chunk.header + 1;
    for (const uint8_t *found; at < starts; at++) {
        if (!(found = memchr(window + at, *CHUNK_MAGIC, starts - at)))
            return starts;
        at = (uint64_t)(found - window);
        memcpy(&chunk.header, found, sizeof chunk.header);
        if (chunk_header_valid(&chunk.header, reader->identity.salt)) {
            chunk.offset = offset + at + sizeof chunk.header;
            *vec_push(&reader->chunks) = chunk;
            at += sizeof chunk.header + chunk.header.stored_size - 1;
        }
    }
    return at;
}

/* Reads little where chunks follow each other, and skips the hole that most of a young ring is.
 * Returns false if there are too many. */
static bool scan_ring(struct reader *reader, uint64_t end)
{
    uint8_t window[32768];
    bool follows_chunk = true;
    for (uint64_t offset = HEADER_SIZE; offset + sizeof(struct chunk_header) <= end;) {
        off_t data = follows_chunk ? 0 : lseek(reader->fd, (off_t)offset, SEEK_DATA);
        if (data < 0 && errno == ENXIO)
            break;
        if (data > (off_t)offset) {
            offset = (uint64_t)data;
            continue;
        }
        size_t size = min_u64(follows_chunk ? 4096 : sizeof window, end - offset);
        size_t before = reader->chunks.count;
        if (file_read_at(reader->fd, window, size, offset))
            memset(window, 0, size); /* a bad sector costs only the chunks that start in it */
        offset += scan_window(reader, window, size, offset);
        follows_chunk = reader->chunks.count > before;
        if (reader->chunks.count > FREE_CHUNKS + offset / LEAST_MEAN_CHUNK)
            return false;
    }
    return true;
}

static int by_sequence(const void *left, const void *right)
{
    const struct chunk *a = left, *b = right;
    return compare_u64(a->header.sequence, b->header.sequence);
}

static void drop_evicted(struct reader *reader)
{
    size_t kept = 0, count = reader->chunks.count;
    struct chunk *chunks = reader->chunks.items;
    for (size_t i = 0; i < count; i++)
        if (chunks[i].header.sequence >= chunks[count - 1].header.oldest)
            chunks[kept++] = chunks[i];
    reader->chunks.count = kept;
}

/* A body that the file's end cuts off is never unpacked. */
static bool expands_too_far(const struct reader *reader)
{
    uint64_t raw = 0, stored = 0;
    vec_each (chunk, &reader->chunks) {
        if (chunk->offset + chunk->header.stored_size <= reader->file_size) {
            raw += chunk->header.raw_size;
            stored += chunk->header.stored_size;
        }
    }
    return raw > FREE_EXPANSION + MOST_EXPANSION * stored;
}

const char *reader_scan(struct reader *reader)
{
    copy_tail(reader);
    struct stat status;
    if (fstat(reader->fd, &status) == 0)
        reader->file_size = (uint64_t)status.st_size;
    if (!scan_ring(reader, min_u64(reader->file_size, HEADER_SIZE + reader->identity.ring_size)))
        return "the trace is past the limit on chunks: 100,000, and one for every 256 bytes";
    vec_sort(&reader->chunks, by_sequence);
    drop_evicted(reader);
    return expands_too_far(reader)
               ? "the trace is past the limit on expansion: 32 MiB, and 1,000 times its size"
               : NULL;
}

bool reader_fetch(const struct reader *reader, const struct chunk *chunk, struct buffer *stored)
{
    size_t size = chunk->header.stored_size;
    if (chunk->offset + size > reader->file_size)
        return false;
    vec_reserve(stored, sizeof chunk->header + size);
    stored->count = sizeof chunk->header + size;
    memcpy(stored->items, &chunk->header, sizeof chunk->header);
    return file_read_at(reader->fd, stored->items + sizeof chunk->header, size, chunk->offset) == 0;
}

bool reader_unpack(const struct reader *reader, const struct chunk *chunk, struct buffer *raw)
{
    AUTO_FREE struct buffer stored = {0};
    return reader_fetch(reader, chunk, &stored) &&
           chunk_unpack(&chunk->header, stored.items + sizeof chunk->header, reader->identity.salt,
                        raw);
}

bool reader_read_tail(const struct reader *reader, uint64_t next_event, event_sink *sink,
                      void *context)
{
    if (!reader->has_index)
        return false;
    struct cursor pieces = cursor_over(reader->tail.items, reader->tail.count);
    uint64_t reached = reader->identity.queue_size
                           ? mapped_queue_read(&reader->tail, next_event, sink, context)
                           : tail_read(pieces, reader->identity.salt, next_event, sink, context);
    return reached >= reader->index.events;
}

uint64_t reader_tail_size(const struct reader *reader, uint64_t next_event)
{
    enum { PIECES_SHRINK_BY = 6, RECORDS_SHRINK_BY = 16 };
    uint64_t left = minus_or_zero(reader->index.events, next_event), size = reader->tail.count;
    return reader->identity.queue_size ? min_u64(left, size) / RECORDS_SHRINK_BY
           : left                      ? size / PIECES_SHRINK_BY
                                       : 0;
}

bool reader_saw_exit(const struct reader *reader)
{
    return reader->summary.exited || reader->index.flags & TAIL_EXITED;
}

void reader_close(struct reader *reader)
{
    if (reader->fd >= 0)
        close(reader->fd);
    identity_free(&reader->identity);
    free(reader->summary.failure_site);
    vec_free(&reader->chunks);
    vec_free(&reader->tail);
}
