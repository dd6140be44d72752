/* The recorder's table of labels, over a queue that a test can fill. */
#include "../support/unit.h"

#include "core/stacks/catalog.h"

/* The recorder is no part of what unit tests link, so this stands in for the rest of it. */
#include "recorder/record/labels.c" /* NOLINT(bugprone-suspicious-include) */

struct recorder recorder = {.state = RECORDER_ACTIVE};

static struct catalog catalog;
static size_t definitions, locks, messages;
static bool queue_is_full;

uint64_t record_with(struct event event, const struct buffer *payload)
{
    if (queue_is_full)
        return 0;
    event.payload_size = (uint16_t)payload->count;
    catalog_apply(&catalog, &event, payload->items);
    return ++definitions;
}

bool recorder_guard(void (*work)(void *), void *argument)
{
    work(argument);
    return true;
}

void recorder_with_lock(pthread_mutex_t *unused, void (*work)(void *), void *argument)
{
    (void)unused;
    locks++;
    work(argument);
}

void record_trouble(enum trouble trouble)
{
    assert_int_equal(trouble, TROUBLE_LABELS_FULL);
}

void say(__attribute__((unused)) const char *format, ...)
{
    messages++;
}

/* Checks that whatever id it gets has been defined as this layer. */
static uint32_t define_layer(uint64_t layer)
{
    struct label label = {0};
    struct label_value value;
    label_add_numbers(&label, LABEL_LAYER, &layer, 1);
    uint32_t id = define_label(&label);
    struct cursor defined = catalog_label(&catalog, id);
    assert_true(!id || (label_next(&defined, &value) && value.numbers[0] == layer));
    return id;
}

TEST(a_label_is_defined_once_and_then_takes_no_lock)
{
    assert_int_equal(define_label(&(struct label){0}), 0);
    for (size_t i = 0; i < 100; i++)
        assert_int_equal(define_layer(i % 2), 1 + i % 2);
    assert_true(definitions == 2 && locks == 2);
}

TEST(a_definition_that_the_queue_dropped_is_made_again)
{
    queue_is_full = true;
    assert_int_equal(define_layer(2), 0);
    queue_is_full = false;
    assert_int_equal(define_layer(2), 3);
}

TEST(past_the_limit_new_labels_get_no_id_and_old_ones_keep_theirs)
{
    for (uint64_t layer = 0; layer < MAX_DEFINITIONS / 2; layer++)
        define_layer(layer);
    assert_in_range(definitions, 250000, 400000);
    assert_int_equal(messages, 1);
    for (uint64_t layer = 0; layer < MAX_DEFINITIONS / 2; layer += 97)
        assert_int_equal(define_layer(layer), layer < definitions ? layer + 1 : 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_label_is_defined_once_and_then_takes_no_lock),
        cmocka_unit_test(a_definition_that_the_queue_dropped_is_made_again),
        cmocka_unit_test(past_the_limit_new_labels_get_no_id_and_old_ones_keep_theirs),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
