/* The table of stacks, on arrays that stand for threads' stacks. */
#include "../support/unit.h"

#include "recorder/stacks/known_stacks.h"

enum { WORDS = 200, FRAME_POINTER_AT = 3, TREE = 7 };

/* Return addresses, but for one word that points `reach` words into the stack itself. */
static void fill(uintptr_t *stack, size_t reach)
{
    for (size_t i = 0; i < WORDS; i++)
        stack[i] = i == FRAME_POINTER_AT ? (uintptr_t)&stack[reach] : 0x400000 + i;
}

static uint32_t find(struct known_stacks *known, uint64_t tree, const uintptr_t *stack)
{
    struct stack_place place;
    const struct known_stack *found = known_find(known, tree, stack, &place);
    return found ? found->id : 0;
}

static void add(struct known_stacks *known, uint64_t tree, const uintptr_t *stack, uint32_t id)
{
    static struct native_stack unwound = {.proof_count = WORDS};
    struct stack_place place;
    for (size_t i = 0; i < WORDS; i++) {
        unwound.proof[i] = (struct stack_word){(uint32_t)(i * sizeof *stack), (uint32_t)stack[i]};
        unwound.is_frame_pointer[i] = i == FRAME_POINTER_AT;
    }
    assert_null(known_find(known, tree, stack, &place));
    known_add(known, &place, &unwound, stack, id);
}

TEST(a_frame_pointer_counts_from_the_anchor)
{
    uintptr_t first[WORDS], second[WORDS];
    struct known_stacks *known = known_hold(1);
    for (uint32_t reach = 10; reach < 20; reach++) {
        uintptr_t *stack = reach % 2 ? first : second;
        fill(stack, reach);
        add(known, TREE, stack, reach);
    }
    for (uint32_t reach = 10; reach < 21; reach++) {
        fill(first, reach);
        fill(second, reach);
        assert_int_equal(find(known, TREE, first), reach < 20 ? reach : 0);
        assert_int_equal(find(known, TREE, second), reach < 20 ? reach : 0);
    }
    fill(second, 10);
    memcpy(first, second, sizeof first);
    assert_int_equal(find(known, TREE, first), 0);
    known_release(known);
}

TEST(an_unload_leaves_a_thread_its_table_and_starts_an_empty_one)
{
    uintptr_t stack[WORDS];
    fill(stack, 10);
    struct known_stacks *before = known_hold(2);
    add(before, TREE, stack, 1);
    struct known_stacks *after = known_hold(3);
    assert_int_equal(find(before, TREE, stack), 1);
    assert_int_equal(find(after, TREE, stack), 0);
    known_release(before);
    known_release(after);
}

/* Returns the table, held, and how many stacks it took. */
static struct known_stacks *fill_a_table(size_t *count)
{
    uintptr_t stack[WORDS];
    fill(stack, 10);
    struct known_stacks *known = known_hold(4), *newest = known;
    for (*count = 0; newest == known; known_release(newest)) {
        add(known, hash_step(0, ++*count), stack, 1);
        newest = known_hold(4);
    }
    return known;
}

TEST(idle_threads_keep_little_memory_and_give_it_back)
{
    enum { IDLE = 12, STACK_SIZE = WORDS * sizeof(struct stack_word) };
    struct known_stacks *kept[IDLE];
    size_t total = 0, count = 0;
    for (size_t i = 0; i < IDLE; i++, total += count)
        kept[i] = fill_a_table(&count);
    assert_in_range(total * STACK_SIZE, 24 * MIB, 32 * MIB);
    for (size_t i = 0; i < IDLE; i++)
        known_release(kept[i]);
    known_release(fill_a_table(&count));
    assert_in_range(count * STACK_SIZE, 16 * MIB, 24 * MIB);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_frame_pointer_counts_from_the_anchor),
        cmocka_unit_test(an_unload_leaves_a_thread_its_table_and_starts_an_empty_one),
        cmocka_unit_test(idle_threads_keep_little_memory_and_give_it_back),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
