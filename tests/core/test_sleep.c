/* Sleep mode where pages and tensors do not come one to one. workload.c has the usual case. */
#include "../support/unit.h"

#include "core/model/model.h"

#define BASE (1024 * GIB)
#define PAGE (2 * MIB)

enum { ALLOCATOR = 1, LIBRARY = 2 }; /* stacks */

static struct catalog catalog;
static struct model model;
static uint64_t last_handle;

static void apply(struct event event, struct buffer *payload)
{
    event.time = model.time + 1;
    event.payload_size = payload ? (uint32_t)payload->count : 0;
    model_apply(&model, &event, payload ? payload->items : NULL);
    if (payload)
        vec_free(payload);
}

static void define_stack(uint32_t id, const char *binary)
{
    struct buffer payload = {0};
    buffer_text(&payload, binary);
    buffer_text(&payload, "");
    buffer_text(&payload, "");
    apply((struct event){.kind = EVENT_FRAME, .address = id}, &payload);
    buffer_varint(&payload, id * 2);
    apply((struct event){.kind = EVENT_STACK, .address = id, .b = 1}, &payload);
}

static int begin(void **state)
{
    (void)state;
    catalog = (struct catalog){0};
    model_init(&model, &catalog);
    define_stack(ALLOCATOR, "/job/liballocator.so");
    define_stack(LIBRARY, "/job/libnccl.so");
    return 0;
}

static int end(void **state)
{
    (void)state;
    model_free(&model);
    catalog_free(&catalog);
    return 0;
}

/* From here on, addresses and sizes are in pages. */
static void map(uint64_t first, uint64_t count, uint32_t stack)
{
    struct event event = {.address = ++last_handle, .size = count * PAGE, .stack = stack};
    event.kind = EVENT_HANDLE_CREATE;
    apply(event, NULL);
    apply((struct event){.kind = EVENT_MAP,
                         .address = BASE + first * PAGE,
                         .size = event.size,
                         .handle = last_handle},
          NULL);
    event.kind = EVENT_HANDLE_RELEASE;
    apply(event, NULL);
}

static void unmap(uint64_t first, uint64_t count)
{
    apply((struct event){.kind = EVENT_UNMAP, .address = BASE + first * PAGE, .size = count * PAGE},
          NULL);
}

/* `allocated` and `reserved` are PyTorch's afterwards. */
static void tensor(enum event_kind kind, uint64_t first, uint64_t count, uint64_t allocated,
                   uint64_t reserved)
{
    apply((struct event){.kind = kind,
                         .address = BASE + first * PAGE,
                         .size = count * PAGE,
                         .torch_allocated = allocated * PAGE,
                         .torch_reserved = reserved * PAGE},
          NULL);
}

static void assert_totals(uint64_t allocated, uint64_t reserved, uint64_t asleep, uint64_t other)
{
    struct totals totals = device_totals(model.devices[0]);
    assert_int_equal(totals.allocated, allocated * PAGE);
    assert_int_equal(totals.reserved, reserved * PAGE);
    assert_int_equal(totals.asleep, asleep * PAGE);
    assert_int_equal(totals.other, other * PAGE);
    assert_true(coverage_is_exact(&model.coverage));
}

TEST(a_tensor_wakes_when_all_its_pages_are_back)
{
    map(0, 4, ALLOCATOR);
    map(4, 4, ALLOCATOR);
    tensor(EVENT_TENSOR_ALLOC, 0, 8, 8, 8);
    unmap(4, 4);
    assert_totals(0, 4, 8, 0);
    unmap(0, 4);
    assert_totals(0, 0, 8, 0);
    map(2, 3, ALLOCATOR);
    map(5, 3, ALLOCATOR);
    assert_totals(0, 6, 8, 0);
    map(0, 2, ALLOCATOR);
    assert_totals(8, 8, 0, 0);
    tensor(EVENT_TENSOR_FREE, 0, 8, 0, 8);
    assert_totals(0, 8, 0, 0);
}

TEST(pages_that_come_after_their_tensor_count_once)
{
    tensor(EVENT_TENSOR_ALLOC, 0, 8, 8, 8);
    map(0, 4, ALLOCATOR);
    map(4, 4, ALLOCATOR);
    assert_totals(8, 8, 0, 0);
}

static void empty_and_unmap(void)
{
    map(0, 4, ALLOCATOR);
    tensor(EVENT_TENSOR_ALLOC, 0, 4, 4, 4);
    tensor(EVENT_TENSOR_FREE, 0, 4, 0, 4);
    unmap(0, 4);
}

TEST(an_empty_segment_wakes_as_a_segment)
{
    empty_and_unmap();
    map(0, 4, ALLOCATOR);
    assert_totals(0, 4, 0, 0);
}

TEST(a_library_that_gets_a_freed_segments_addresses_keeps_them)
{
    empty_and_unmap();
    map(0, 4, LIBRARY);
    assert_totals(0, 0, 0, 4);
}

TEST(a_tensor_at_a_freed_segments_addresses_is_awake)
{
    empty_and_unmap();
    apply((struct event){.kind = EVENT_ALLOC, .address = BASE, .size = 2 * PAGE}, NULL);
    tensor(EVENT_TENSOR_ALLOC, 0, 2, 2, 2);
    assert_totals(2, 2, 0, 0);
}

TEST(a_block_past_the_end_of_all_addresses_wakes_nothing)
{
    map(0, 2, ALLOCATOR);
    tensor(EVENT_TENSOR_ALLOC, 0, 2, 2, 2);
    unmap(0, 2);
    apply((struct event){.kind = EVENT_ALLOC, .address = UINT64_MAX, .size = 2 * BASE}, NULL);
    assert_int_equal(device_totals(model.devices[0]).asleep, 2 * PAGE);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(a_tensor_wakes_when_all_its_pages_are_back, begin, end),
        cmocka_unit_test_setup_teardown(pages_that_come_after_their_tensor_count_once, begin, end),
        cmocka_unit_test_setup_teardown(a_block_past_the_end_of_all_addresses_wakes_nothing, begin,
                                        end),
        cmocka_unit_test_setup_teardown(an_empty_segment_wakes_as_a_segment, begin, end),
        cmocka_unit_test_setup_teardown(a_library_that_gets_a_freed_segments_addresses_keeps_them,
                                        begin, end),
        cmocka_unit_test_setup_teardown(a_tensor_at_a_freed_segments_addresses_is_awake, begin,
                                        end),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
