/* The queue opens once in a process, so these tests share it and run in order. */
#include "../support/unit.h"

#include "recorder/shared/printer.h"
#include "recorder/shared/queue.h"

enum { QUEUE_SIZE = 16384 + 40, LARGEST_PAYLOAD = 700 };

/* What was pushed: a record's number fixes its payload, and rides in its address. */
static struct {
    uint64_t head;
    struct queue_place place;
    uint64_t pushed, checked;
    uint64_t latest_time;
} ledger;
static int warnings;

void say_text(__attribute__((unused)) const void *text, __attribute__((unused)) size_t size)
{
    warnings++;
}

static uint64_t room(void)
{
    return minus_or_zero(QUEUE_SIZE, ledger.head - ledger.place.position);
}

static void fill_payload(const struct event *event, uint8_t *payload)
{
    for (uint32_t i = 0; i < event->payload_size; i++)
        payload[i] = (uint8_t)(event->address * 31 + i);
}

static struct event next_event(uint32_t payload_size)
{
    return (struct event){
        .kind = EVENT_TENSOR_ALLOC, .address = ledger.pushed, .payload_size = payload_size};
}

static void push(struct event event)
{
    uint8_t payload[LARGEST_PAYLOAD];
    fill_payload(&event, payload);
    ledger.head += event_padded_size(&event);
    ledger.pushed++;
    assert_int_equal(queue_push(&event, event.payload_size ? payload : NULL), ledger.head);
    assert_int_equal(queue.head, ledger.head);
}

static struct event take(uint8_t payload[MAX_PAYLOAD])
{
    struct event event = {.kind = 0};
    assert_true(queue_read(&ledger.place, ledger.head, &event, payload));
    assert_true(event.time >= ledger.latest_time);
    ledger.latest_time = event.time;
    queue_release(ledger.place.position);
    return event;
}

static void check_oldest(void)
{
    static uint8_t payload[MAX_PAYLOAD];
    uint8_t expected[LARGEST_PAYLOAD];
    struct event event = take(payload);
    assert_int_equal(event.address, ledger.checked++);
    fill_payload(&event, expected);
    assert_memory_equal(payload, expected, event.payload_size);
}

static void check_all(void)
{
    while (ledger.place.position < ledger.head)
        check_oldest();
}

TEST(records_come_out_whole_and_in_order_however_full_it_runs)
{
    random_seed(1);
    for (size_t i = 0; i < sample(200000, 5000000); i++) {
        struct event event = next_event(random_below(40) ? 0 : random_below(LARGEST_PAYLOAD));
        if (!random_below(2000))
            check_all();
        while (room() < event_padded_size(&event))
            check_oldest();
        push(event);
    }
    check_all();
}

TEST(the_reader_is_woken_at_each_eighth_of_the_queue)
{
    uint64_t woken_at = ledger.head;
    for (int i = 0; i < 5000; i++) {
        uint32_t wakes = queue.filled.count;
        push(next_event(0));
        if (queue.filled.count != wakes)
            woken_at = ledger.head;
        assert_in_range(ledger.head - woken_at, 0, QUEUE_SIZE / 8);
        check_all();
    }
}

TEST(a_full_queue_keeps_its_records_and_counts_what_it_drops)
{
    enum { DROPPED = 25 };
    static uint8_t payload[MAX_PAYLOAD];
    while (room() >= sizeof(struct event))
        push(next_event(0));
    for (int i = 0; i < DROPPED; i++) {
        assert_int_equal(queue_push(&(struct event){.kind = EVENT_TENSOR_FREE}, NULL), 0);
        check_oldest();
    }
    assert_int_equal(queue.lost, DROPPED);
    assert_int_equal(warnings, 1);
    check_all();

    ledger.head += sizeof(struct event);
    push(next_event(0));
    struct event loss = take(payload);
    assert_int_equal(loss.kind, EVENT_LOST);
    assert_int_equal(loss.size, DROPPED);
    check_all();
}

static size_t push_until_dropped(uint8_t kind)
{
    size_t count = 0;
    for (uint64_t position; (position = queue_push(&(struct event){.kind = kind}, NULL)); count++)
        ledger.head = position;
    return count;
}

TEST(definitions_and_then_failures_have_room_when_all_else_is_dropped)
{
    static uint8_t payload[MAX_PAYLOAD];
    queue.longest_wait = 0;
    const struct {
        uint8_t kind;
        size_t least;
    } floods[] = {
        {EVENT_TENSOR_FREE, QUEUE_SIZE}, {EVENT_STACK, 64 * KIB}, {EVENT_FAILURE, 32 * KIB}};
    size_t counts[COUNT_OF(floods)];
    for (size_t i = 0; i < COUNT_OF(floods); i++) {
        counts[i] = push_until_dropped(floods[i].kind);
        assert_true(counts[i] + 2 >= floods[i].least / sizeof(struct event));
    }
    for (size_t i = 0; i < COUNT_OF(floods); i++) {
        /* The first failure is told of the free that was dropped. */
        if (floods[i].kind == EVENT_FAILURE)
            assert_int_equal(take(payload).kind, EVENT_LOST);
        while (counts[i]--)
            assert_int_equal(take(payload).kind, floods[i].kind);
    }
    assert_int_equal(ledger.place.position, ledger.head);
    assert_int_equal(queue.lost, 1);

    ledger.head += sizeof(struct event);
    push(next_event(0));
    assert_int_equal(take(payload).kind, EVENT_LOST);
    check_all();
}

TEST(the_exit_event_closes_it)
{
    push(next_event(0));
    push((struct event){.kind = EVENT_EXIT, .address = ledger.pushed});
    assert_int_equal(queue_push(&(struct event){.kind = EVENT_TENSOR_FREE}, NULL), 0);
    assert_int_equal(queue.head, ledger.head);
    check_all();
}

int main(void)
{
    if (!queue_open(QUEUE_SIZE, now_ns()))
        return 1;
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(records_come_out_whole_and_in_order_however_full_it_runs),
        cmocka_unit_test(the_reader_is_woken_at_each_eighth_of_the_queue),
        cmocka_unit_test(a_full_queue_keeps_its_records_and_counts_what_it_drops),
        cmocka_unit_test(definitions_and_then_failures_have_room_when_all_else_is_dropped),
        cmocka_unit_test(the_exit_event_closes_it),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
