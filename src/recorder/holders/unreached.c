#include "recorder/holders/unreached.h"

#include "recorder/holders/guard.h"
#include "recorder/holders/tensors.h"

/* The collector has three generations, and a list for what gc.freeze() took from them. */
enum { LISTS = 4, LINK_FLAGS = 3 };

struct unreached {
    const void *object;
    int64_t outside_references;
    uint32_t referrer; /* any one of the others */
    bool is_held, is_on_trail;
};

/* They are numbered from 1. */
static struct {
    struct unreached *items;
    uint32_t count;
    struct hash_table numbers;
    struct visit_list unmarked;
    size_t lists_found;
    size_t link_size; /* of the collector's header before an object */
} census;

struct list_link {
    uintptr_t next, previous;
};

static const struct list_link *untagged(uintptr_t link)
{
    return (const void *)(link & ~(uintptr_t)LINK_FLAGS);
}

static bool is_in_a_list(const struct list_link *place)
{
    struct list_link link, next, previous;
    return guard_probe(&link, place, sizeof link) && is_pointer(untagged(link.next)) &&
           is_pointer(untagged(link.previous)) &&
           guard_probe(&next, untagged(link.next), sizeof next) &&
           guard_probe(&previous, untagged(link.previous), sizeof previous) &&
           untagged(next.previous) == place && untagged(previous.next) == place;
}

/* It is two words from 3.8. In 3.7 it is three or four, by the patch release. */
static size_t find_link_size(void)
{
    const char *tracked = python.modules();
    for (size_t size = 16; size <= 32; size += 8)
        if (is_in_a_list((const void *)(tracked - size)))
            return size;
    return 0;
}

static void list_generation(uint32_t distance)
{
    const struct list_link *head = (const void *)((char *)objects_collecting_flag() - distance);
    if (census.lists_found == LISTS || !is_in_a_list(head))
        return;
    census.lists_found++;
    for (const struct list_link *at = untagged(head->next); at != head && !visits_must_stop();
         at = untagged(at->next)) {
        const void *object = (const char *)at + census.link_size;
        if (is_reached(object))
            continue;
        visits.is_full |= visits.count + census.count >= MAX_VISITS;
        /* From 3.12 the upper half of the count is no part of it. */
        census.items[++census.count] =
            (struct unreached){object, FIELD(uint32_t, object, 0), 0, false, false};
        address_put(&census.numbers, object, census.count);
    }
}

static void each_held(uint32_t number, referent_visitor *visit)
{
    const void *object = census.items[number].object;
    (object_traits(object) & IS_TENSOR ? each_tensor_referent : each_referent)(object, visit,
                                                                               &number);
}

static int discount(const void *referent, void *referrer)
{
    struct unreached *held = &census.items[address_get(&census.numbers, referent)];
    held->outside_references--;
    held->referrer = *(uint32_t *)referrer;
    return 0;
}

static void discount_referents(uint32_t number)
{
    each_held(number, discount);
}

static int mark(const void *referent, void *context UNUSED)
{
    uint32_t number = address_get(&census.numbers, referent);
    if (number && !census.items[number].is_held)
        visit_list_add(&census.unmarked, number);
    census.items[number].is_held = true;
    return 0;
}

static void mark_referents(uint32_t number)
{
    each_held(number, mark);
}

bool unreached_take_census(void)
{
    census.items = scratch_memory((MAX_VISITS + 2) * sizeof *census.items);
    if (!(census.link_size = find_link_size()))
        return false;
    for (uint32_t distance = sizeof(struct list_link); distance <= COLLECTOR_HEADS_WITHIN;
         distance += 8)
        guard_attempt(list_generation, distance);
    for (uint32_t i = 1; i <= census.count && !visits_must_stop(); i++)
        guard_attempt(discount_referents, i);
    for (uint32_t i = 1; i <= census.count; i++)
        if (census.items[i].outside_references || !census.items[i].referrer)
            mark(census.items[i].object, NULL);
    for (size_t i = 0; i < census.unmarked.count && !visits_must_stop(); i++)
        guard_attempt(mark_referents, census.unmarked.items[i]);
    return !visits_must_stop() && !guard_saw_a_crash();
}

/* PyTorch keeps the object of a tensor or a node for as long as its own code has that. Such an
 * object says nothing of who holds it, which may yet be garbage. */
static bool is_kept_by_pytorch(const struct unreached *unreached)
{
    uint32_t traits = object_traits(unreached->object);
    return traits & IS_GRAPH_NODE ||
           (traits & (IS_TENSOR | IS_STORAGE) && unreached->outside_references == 1 &&
            is_shared_with_native_code(unreached->object));
}

static void add_if_held_from_outside(uint32_t number)
{
    const struct unreached *unreached = &census.items[number];
    if (!unreached->outside_references || is_reached(unreached->object) ||
        (visits.stage == OF_NATIVE_CODE && is_kept_by_pytorch(unreached)))
        return;
    if (object_traits(unreached->object) & (IS_CLASS | IS_PYTHON_MODULE))
        visit_object(0, unreached->object, LINK_ROOT, NULL);
    else
        visit_root(unreached->object, HOLDER_NATIVE, NULL);
}

/* An instance of a class that someone wrote says more about a cycle than its dicts and cells. */
static int how_telling(const void *object)
{
    const void *class = class_of(object);
    uint32_t traits = object_traits(object);
    if (traits & (IS_CLASS | IS_PYTHON_MODULE))
        return 0;
    if (traits & IS_CONTAINER)
        return 1;
    return class_has(class, TYPE_IS_HEAP | TYPE_IS_EXCEPTION) ? 3 : traits & IS_FUNCTION ? 2 : 0;
}

/* Only garbage refers to garbage, so going from referrer to referrer ends in a cycle. */
static void add_cycle_above(uint32_t number)
{
    for (; !census.items[number].is_on_trail; number = census.items[number].referrer)
        census.items[number].is_on_trail = true;
    const void *best = NULL;
    uint32_t at = number;
    for (uint32_t steps = 0; steps < census.count && (!steps || at != number); steps++) {
        const void *object = census.items[at].object;
        if (!is_reached(object) && (!best || how_telling(object) > how_telling(best)))
            best = object;
        at = census.items[at].referrer;
    }
    if (best)
        visit_root(best, HOLDER_GARBAGE, class_name(class_of(best)));
}

bool unreached_add_roots(void)
{
    static uint32_t last_garbage;
    static enum stage last_stage;
    if (visits.stage == OF_GARBAGE) {
        while (last_garbage < census.count) {
            const struct unreached *next = &census.items[++last_garbage];
            if (!next->is_held && !next->is_on_trail && !is_reached(next->object)) {
                guard_attempt(add_cycle_above, last_garbage);
                return true;
            }
        }
        return false;
    }
    if (last_stage == visits.stage)
        return false;
    last_stage = visits.stage;
    for (uint32_t i = 1; i <= census.count; i++)
        guard_attempt(add_if_held_from_outside, i);
    return true;
}
