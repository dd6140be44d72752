/* The stacks that have been unwound, in one table for all threads. A look-up takes no lock: a stack
 * is complete before it is published, and a table lasts until its last thread lets go of it. */
#pragma once

#include "base/hash.h"
#include "recorder/stacks/native.h"

#include <stdatomic.h>

/* The stacks seen with one Python stack and depth form a tree. Where the thread's stack first
 * departs from a proof, that word leads to the next stack to try, so a look-up reads each word
 * about once, however many stacks there are. */
struct known_stack {
    /* The stack that last followed it. Only a guess: it is prefetched, and tried first. */
    struct known_stack *_Atomic successor;
    _Atomic uint32_t successor_size;
    uint32_t id;
    uint64_t tree, key;
    struct known_stack *next; /* in its bucket */
    uint32_t anchor;          /* the low half of the one that it was unwound from */
    uint16_t proof_count;
    uint16_t inherited;        /* the words at its start that were checked on the way here */
    struct stack_word proof[]; /* followed by whether each is a frame pointer */
};

enum { STACK_BUCKETS = 1 << 14 };

struct known_stacks {
    _Atomic size_t holders;
    uint64_t unloads, memory;
    struct slab *slab;
    struct known_stack *_Atomic buckets[STACK_BUCKETS];
};

/* Where a look-up ended. */
struct stack_place {
    uint64_t tree, key;
    const struct known_stack *nearest; /* the last one tried, or NULL */
    size_t matched;                    /* the words of its proof that held */
};

static inline struct stack_proof known_proof(const struct known_stack *stack)
{
    return (struct stack_proof){stack->proof, (const bool *)(stack->proof + stack->proof_count),
                                stack->proof_count, stack->anchor};
}

static inline struct known_stack *known_at(struct known_stacks *known, uint64_t key)
{
    struct known_stack *stack =
        atomic_load_explicit(&known->buckets[key % STACK_BUCKETS], memory_order_acquire);
    while (stack && stack->key != key)
        stack = stack->next;
    return stack;
}

/* The calling thread's stack, or else NULL, and `place` is where it belongs. */
static inline struct known_stack *known_find(struct known_stacks *known, uint64_t tree,
                                             const void *anchor, struct stack_place *place)
{
    *place = (struct stack_place){tree, tree, NULL, 0};
    for (struct known_stack *stack; (stack = known_at(known, place->key));) {
        struct stack_proof proof = known_proof(stack);
        place->nearest = stack;
        place->matched = native_proof_check(proof, stack->inherited, anchor);
        if (place->matched == proof.count)
            return stack;
        place->key = hash_step(place->key + place->matched,
                               native_proof_read(proof, place->matched, anchor));
    }
    return NULL;
}

/* These two need the stacks lock. The first holds the table that takes new stacks, which is a new
 * one if the last is full or older than this count of the loader's unloads. */
struct known_stacks *known_hold(uint64_t unloads);
void known_add(struct known_stacks *known, const struct stack_place *place,
               const struct native_stack *unwound, const void *anchor, uint32_t id);

/* Takes NULL too. */
void known_release(struct known_stacks *known);
