#include "recording.h"

#include "base/host.h"
#include "model/archive.h"
#include "model/nursery.h"
#include "unit.h"

#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

struct recording recording_start(uint64_t ring_size)
{
    struct recording recording = {.identity = {.salt = random_bits(),
                                               .ring_size = ring_size,
                                               .queue_offset = HEADER_SIZE + ring_size,
                                               .queue_size = MAX_PAYLOAD,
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

void recording_take(void *context, struct buffer *chunk, uint64_t offset, uint64_t queue_end)
{
    (void)queue_end;
    struct recording *recording = context;
    assert_true(offset + chunk->count <= recording->identity.ring_size);
    put(&recording->file, HEADER_SIZE + offset, chunk->items, chunk->count);
    recording->ring_bytes += chunk->count;
    recording->extent = recording->file.count;
}

struct recording recording_make(const struct step *steps, size_t count, uint64_t ring_size)
{
    struct recording recording = recording_start(ring_size);
    uint64_t size = recording.identity.queue_size, head = 0, batch_start = 0;
    struct journal journal = journal_over(memory_zeroed(sizeof *journal.marks + size), size);
    struct archive *archive = memory_zeroed(sizeof *archive);
    archive_init(archive, ring_size, recording.identity.salt, recording_take, &recording);
    archive->nursery = memory_zeroed(sizeof *archive->nursery);
    for (size_t i = 0; i < count; i++) {
        struct event event = steps[i].event;
        journal_write(&journal, &head, &event, steps[i].payload.items);
        archive_add(archive, &event, steps[i].payload.items);
        if (archive_batch_is_full(archive) || head - batch_start >= size / 2) {
            archive_flush(archive, head, false);
            batch_start = head;
        }
    }
    if (steps[count - 1].event.kind == EVENT_EXIT) {
        archive_flush(archive, head, true);
    } else {
        journal.marks->magic = JOURNAL_MAGIC;
        journal.marks->head = journal.marks->head_copy = head;
        journal.marks->tail = batch_start;
        put(&recording.file, recording.identity.queue_offset, journal.marks,
            sizeof *journal.marks + size);
    }
    free(archive->nursery);
    archive_free(archive);
    free(archive);
    free(journal.marks);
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
