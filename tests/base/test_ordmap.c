/* The ordered map, against an array with a place for every key. */
#include "../support/unit.h"

#include "base/ordmap.h"

enum { KEYS = 2000 };

static uint64_t naive[KEYS]; /* 0 where the key is absent */

/* Spread over the whole range, both ends included. */
static uint64_t key_of(size_t index)
{
    return index == KEYS - 1 ? UINT64_MAX : index * (UINT64_MAX / KEYS);
}

static uint64_t value_of(const uint64_t *item)
{
    return item ? *item : 0;
}

static void check_order(const struct ordmap *map)
{
    struct place place = {0, 0};
    size_t count = 0;
    for (size_t i = 0; i < KEYS; i++) {
        count += naive[i] != 0;
        if (naive[i])
            assert_int_equal(value_of(ordmap_next(map, &place)), naive[i]);
    }
    assert_null(ordmap_after(map, place));
    assert_int_equal(map->count, count);
    for (size_t i = KEYS; i-- > 0;)
        if (naive[i])
            assert_int_equal(value_of(ordmap_previous(map, &place)), naive[i]);
    assert_null(ordmap_before(map, place));
}

static void check_neighbours(const struct ordmap *map, size_t index)
{
    size_t after = index, before = index;
    while (after < KEYS && !naive[after])
        after++;
    while (before && !naive[before - 1])
        before--;
    struct place place = ordmap_seek(map, key_of(index));
    assert_int_equal(value_of(ordmap_find(map, key_of(index))), naive[index]);
    assert_int_equal(value_of(ordmap_after(map, place)), after < KEYS ? naive[after] : 0);
    assert_int_equal(value_of(ordmap_before(map, place)), before ? naive[before - 1] : 0);
}

static void change(struct ordmap *map, size_t index, bool add)
{
    if (add) {
        uint64_t *item = ordmap_obtain(map, key_of(index));
        assert_int_equal(*item, naive[index]);
        *item = naive[index] = random_bits() | 1;
    } else {
        ordmap_erase(map, key_of(index));
        naive[index] = 0;
    }
    check_neighbours(map, random_below(KEYS));
}

TEST(random_changes_match_an_array)
{
    struct ordmap map = {.item_size = sizeof(uint64_t)};
    random_seed(1);
    for (size_t round = 0; round < sample(60, 2000); round++) {
        uint64_t percent_added = random_below(101);
        for (size_t i = 0; i < KEYS; i++)
            change(&map, random_below(KEYS), random_below(100) < percent_added);
        check_order(&map);
    }
    ordmap_clear(&map);
    memset(naive, 0, sizeof naive);
    check_order(&map);
}

TEST(runs_of_keys_fill_and_empty_whole_leaves)
{
    struct ordmap map = {.item_size = sizeof(uint64_t)};
    random_seed(2);
    for (size_t round = 0; round < sample(100, 3000); round++) {
        size_t start = random_below(KEYS), stride = random_below(2) ? 1 : KEYS - 1;
        for (size_t i = 0, length = random_below(KEYS * 3 / 2); i < length; i++)
            change(&map, (start + i * stride) % KEYS, round % 2);
        check_order(&map);
    }
    ordmap_clear(&map);
    memset(naive, 0, sizeof naive);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(random_changes_match_an_array),
        cmocka_unit_test(runs_of_keys_fill_and_empty_whole_leaves),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
