#include "recording.h"

#include "base/host.h"
#include "core/checkpoint/chunker.h"
#include "unit.h"

#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

struct recording recording_start(uint64_t ring_size)
{
    struct recording recording = {
        .identity = {.salt = random_bits(),
                     .ring_size = ring_size,
                     .size_limit = HEADER_SIZE + ring_size + TAIL_MAX_SIZE,
                     .rank = UNKNOWN,
                     .world_size = UNKNOWN,
                     .host = "host",
                     .job = "job"}};
    header_encode(&recording.file, &recording.identity);
    recording.extent = recording.file.count;
    return recording;
}

static void put(struct buffer *file, uint64_t offset, const void *bytes, size_t size)
{
    (void)vec_reach(file, offset + size - 1);
    memcpy(file->items + offset, bytes, size);
}

void recording_take(void *context, struct buffer *chunk, uint64_t offset)
{
    struct recording *recording = context;
    assert_true(offset + chunk->count <= recording->identity.ring_size);
    put(&recording->file, HEADER_SIZE + offset, chunk->items, chunk->count);
    recording->ring_bytes += chunk->count;
    recording->extent = recording->file.count;
}

/* Pieces of random lengths, the first of which may begin among the events that chunks have. */
static void add_tail(struct recording *recording, const struct step *steps, size_t chunked,
                     size_t count)
{
    struct batch_encoder batch = {0};
    struct buffer pieces = {0};
    uint64_t salt = recording->identity.salt;
    for (size_t i = minus_or_zero(chunked, random_below(20)); i < count; i++) {
        batch_add(&batch, &steps[i].event, steps[i].payload.items);
        if (i + 1 == count || !random_below(30))
            tail_append(&pieces, &batch, i + 1 - batch.events, salt);
    }
    struct tail_index index = {recording->file.count, pieces.count, .events = count};
    index.checksum = tail_index_checksum(&index, salt);
    put(&recording->file, INDEX_OFFSET, &index, sizeof index);
    buffer_append(&recording->file, pieces.items, pieces.count);
    vec_free(&pieces);
    batch_free(&batch);
}

struct recording recording_make(const struct step *steps, size_t count, uint64_t ring_size)
{
    struct recording recording = recording_start(ring_size);
    size_t chunked = 0;
    struct chunker *chunker = memory_zeroed(sizeof *chunker);
    chunker_init(chunker, ring_size, recording.identity.salt, recording_take, &recording);
    for (size_t i = 0; i < count; i++) {
        struct event event = steps[i].event;
        chunker_add(chunker, &event, steps[i].payload.items);
        bool exits = event.kind == EVENT_EXIT;
        if (exits || chunker_batch_is_full(chunker) || i + 1 - chunked >= EVENTS_IN_A_BATCH)
            chunker_flush(chunker, chunked = i + 1, exits);
    }
    add_tail(&recording, steps, chunked, count);
    if (steps[count - 1].event.kind == EVENT_EXIT)
        recording.file.count = recording.extent;
    chunker_free(chunker);
    free(chunker);
    return recording;
}

const char *scratch_file(const void *bytes, size_t size)
{
    static char path[32];
    static int fd;
    if (!*path) {
        fd = memfd_create("trace", MFD_CLOEXEC);
        snprintf(path, sizeof path, "/proc/self/fd/%d", fd);
    }
    assert_int_equal(ftruncate(fd, (off_t)size), 0);
    assert_int_equal(file_write_at(fd, bytes, size, 0), 0);
    return path;
}

const struct step *step_at(const step_list *steps, uint64_t time)
{
    const struct step *step = steps->items;
    while (step + 1 < steps->items + steps->count && step[1].event.time <= time)
        step++;
    return step;
}
