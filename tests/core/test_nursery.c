#include "../support/unit.h"
#include "../support/workload.h"

#include "core/checkpoint/checkpoint.h"
#include "core/checkpoint/chunker.h"
#include "core/model/nursery.h"

#define START (1024 * GIB)
#define ROOM (64 * KIB)

enum { SLOTS = 3 * NURSERY_BLOCKS, EVENTS = 60000 };

enum fault {
    FAULT_NONE,
    FAULT_LOST_FREE,
    FAULT_STATED_LOSS,
    FAULT_UNSEEN_WAIT,
    FAULT_NO_SEGMENT,
    FAULT_OTHER_SIZE,
    FAULT_OTHER_DEVICE,
    FAULT_OTHER_RESERVED,
    FAULTS
};

/* Returns the model's whole state, if its tensors are put in order after every `burst` events. */
static struct buffer apply_all(const step_list *steps, size_t burst, bool is_lawful)
{
    struct catalog catalog = {0};
    struct model model;
    struct buffer whole = {0};
    model_init(&model, &catalog);
    vec_each (step, steps) {
        model_apply(&model, &step->event, step->payload.items);
        if ((size_t)(step + 1 - steps->items) % burst)
            continue;
        if (is_lawful)
            assert_holdings(&model, step);
        size_t counted = model_block_count(&model, TABLE_TENSORS);
        size_t listed = model_table(&model, TABLE_TENSORS)->count;
        assert_true(!is_lawful || counted == listed);
    }
    checkpoint_write(&whole, &model, (struct checkpoint_detail){.stacks = ALL_STACKS}, NULL);
    model_free(&model);
    catalog_free(&catalog);
    return whole;
}

static void append_chunk(void *chunks, struct buffer *chunk, uint64_t offset)
{
    (void)offset;
    buffer_append(chunks, chunk->items, chunk->count);
}

/* Returns every chunk that the recorder would write, in the same way. */
static struct buffer record(const step_list *steps, size_t burst)
{
    struct buffer chunks = {0};
    struct chunker *chunker = memory_zeroed(sizeof *chunker);
    chunker_init(chunker, MIB, 1, append_chunk, &chunks);
    for (size_t count = 1; count <= steps->count; count++) {
        struct step step = steps->items[count - 1];
        bool checkpoint = count == steps->count * 2 / 3 || count == steps->count;
        chunker_add(chunker, &step.event, step.payload.items);
        if (checkpoint || chunker_batch_is_full(chunker))
            chunker_flush(chunker, count, checkpoint);
        if (count % burst == 0)
            model_table(&chunker->model, TABLE_TENSORS);
    }
    chunker_free(chunker);
    free(chunker);
    return chunks;
}

static void assert_same_bytes(struct buffer without, struct buffer with)
{
    assert_int_equal(with.count, without.count);
    assert_memory_equal(with.items, without.items, with.count);
    vec_free(&without);
    vec_free(&with);
}

static void assert_same_with_nursery(step_list steps, size_t burst, bool is_lawful)
{
    assert_same_bytes(apply_all(&steps, 1, false), apply_all(&steps, burst, is_lawful));
    assert_same_bytes(record(&steps, 1), record(&steps, burst));
    workload_free(&steps);
}

static void add(step_list *steps, struct event event)
{
    event.time = steps->count / 8;
    *vec_push(steps) = (struct step){.event = event};
}

/* Long runs of nothing but tensors in `slots` places. From halfway, some events show the fault. */
static step_list tensors_alone(size_t slots, enum fault fault)
{
    step_list steps = {0};
    uint64_t *sizes = memory_zeroed(slots * sizeof *sizes), allocated = 0;
    uint64_t reserved = (slots - (fault == FAULT_NO_SEGMENT)) * ROOM;
    add(&steps, (struct event){
                    .kind = EVENT_ALLOC, .flags = FLAG_TORCH, .address = START, .size = reserved});
    for (size_t slot = 0; steps.count < EVENTS;) {
        bool is_faulty = steps.count > EVENTS / 2 && random_below(1000) == 0;
        struct event event = {.kind = EVENT_TENSOR_FREE, .address = START + slot * ROOM};
        event.size = sizes[slot];
        if (event.size) {
            event.size -= is_faulty && fault == FAULT_OTHER_SIZE ? 256 : 0;
            event.flags = is_faulty && fault == FAULT_UNSEEN_WAIT ? FLAG_PENDING
                          : random_below(20000)                   ? 0
                                                                  : FLAG_COLLECTOR;
            allocated -= event.size;
            sizes[slot] = 0;
        } else {
            event.kind = EVENT_TENSOR_ALLOC;
            event.stack = 1 + (uint32_t)random_below(5);
            allocated += event.size = sizes[slot] = 512 * (1 + random_below(ROOM / 512));
        }
        event.a = allocated;
        event.b = reserved + (is_faulty && fault == FAULT_OTHER_RESERVED ? ROOM : 0);
        event.device = is_faulty && fault == FAULT_OTHER_DEVICE;
        if (is_faulty && fault == FAULT_LOST_FREE && event.kind == EVENT_TENSOR_FREE)
            continue; /* the next tensor takes its place */
        if (is_faulty && fault == FAULT_STATED_LOSS && event.kind == EVENT_TENSOR_FREE) {
            allocated += event.size; /* so that no total gives the lost free away */
            event = (struct event){.kind = EVENT_LOST, .size = 1};
        }
        add(&steps, event);
        slot = random_below(slots);
    }
    free(sizes);
    return steps;
}

TEST(a_lawful_job_ends_in_the_same_state)
{
    for (size_t round = 0; round < sample(6, 100); round++)
        assert_same_with_nursery(workload_make(3000, 20 + 40 * (round % 6), 10),
                                 1 + random_below(300), true);
}

TEST(so_do_more_tensors_than_it_holds_and_a_trace_that_missed_some)
{
    for (size_t round = 0; round < sample(2 * FAULTS, 40 * FAULTS); round++)
        assert_same_with_nursery(tensors_alone(round / FAULTS % 2 ? SLOTS : 50, round % FAULTS),
                                 EVENTS / (1 + random_below(3)), false);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_lawful_job_ends_in_the_same_state),
        cmocka_unit_test(so_do_more_tensors_than_it_holds_and_a_trace_that_missed_some),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
