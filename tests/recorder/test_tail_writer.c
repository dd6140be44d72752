/* Plays the writer's rounds on a disk in memory, and reads that as if killed after every write. */
#include "../support/unit.h"

#include "recorder/shared/printer.h"
#include "recorder/shared/state.h"
#include "recorder/writer/store.h"
#include "recorder/writer/tail_writer.h"

enum { ROUNDS = 5000, QUEUE_SIZE = 1 << 20, DISK_SIZE = 1 << 20 };

struct recorder recorder = {.identity = {.salt = 7, .size_limit = DISK_SIZE}};

static struct {
    uint8_t bytes[DISK_SIZE];
    struct tail_index index;
    uint64_t chunked_events;
} disk;

void say_text(__attribute__((unused)) const void *text, __attribute__((unused)) size_t size)
{
    fail();
}

static bool check_number(void *next, const struct event *event, const uint8_t *payload)
{
    (void)payload;
    assert_int_equal(event->address, (*(uint64_t *)next)++);
    return true;
}

static void check_disk(void)
{
    uint64_t next = disk.chunked_events;
    tail_read(cursor_over(disk.bytes + disk.index.offset, disk.index.size), recorder.identity.salt,
              next, check_number, &next);
    assert_true(next >= disk.index.events);
}

int store_write(const void *bytes, size_t size, uint64_t offset)
{
    assert_true(offset + size <= DISK_SIZE);
    memcpy(disk.bytes + offset, bytes, size);
    check_disk();
    return 0;
}

int store_write_index(const struct tail_index *index)
{
    disk.index = *index;
    check_disk();
    return 0;
}

TEST(a_kill_loses_nothing_that_the_marks_promised)
{
    static uint8_t payload[MAX_PAYLOAD], chunk[64];
    struct queue_place chunked = {0};
    uint64_t pushed = 0, ring_end = HEADER_SIZE;
    assert_true(queue_open(QUEUE_SIZE, now_ns()));
    random_seed(1);
    for (int round = 0; round < ROUNDS; round++) {
        for (uint64_t count = random_below(40); count; count--)
            queue_push(
                &(struct event){.kind = EVENT_ALLOC, .address = pushed++, .size = random_extreme()},
                NULL);
        uint64_t more = random_below(4) ? 0 : random_below(pushed - chunked.events + 1);
        for (struct event event; more--;)
            queue_read(&chunked, queue.head, &event, payload);
        if (random_below(4))
            tail_take_events(chunked);
        queue_release(chunked.position);
        if (chunked.events > disk.chunked_events) {
            size_t size = random_below(sizeof chunk);
            tail_move_past(ring_end + size);
            store_write(chunk, size, ring_end);
            ring_end += size;
            disk.chunked_events = chunked.events;
        }
        tail_drop_before(chunked.events, ring_end);
        assert_int_equal(tail_write_pieces(), 0);
        assert_int_equal(tail_write_index(), 0);
    }
    assert_in_range(disk.index.offset, ring_end, ring_end + 64 * KIB);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_kill_loses_nothing_that_the_marks_promised),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
