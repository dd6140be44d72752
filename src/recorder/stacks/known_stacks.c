#include "recorder/stacks/known_stacks.h"

/* An idle thread keeps its table after that has been replaced, so the newest gets three quarters
 * of what the others leave of this. */
#define ALL_TABLES_LIMIT (32 * MIB)
#define LEAST_TABLE_LIMIT (256 * KIB)
#define SLAB_SIZE (64 * KIB)

/* Stacks lie together, in the order of their first use. Allocated one by one they would be strewn
 * among the job's own objects, each on a page of its own. */
struct slab {
    struct slab *older;
    size_t used;
    char bytes[SLAB_SIZE];
};

static struct known_stacks *newest;
static _Atomic uint64_t all_tables_memory;

void known_release(struct known_stacks *known)
{
    if (!known || --known->holders)
        return;
    for (struct slab *slab; (slab = known->slab); free(slab))
        known->slab = slab->older;
    all_tables_memory -= known->memory;
    free(known);
}

static bool is_full(const struct known_stacks *known)
{
    return known->memory > LEAST_TABLE_LIMIT &&
           all_tables_memory + known->memory / 3 > ALL_TABLES_LIMIT;
}

struct known_stacks *known_hold(uint64_t unloads)
{
    if (!newest || newest->unloads != unloads || is_full(newest)) {
        struct known_stacks *known = memory_zeroed(sizeof *known);
        known->holders = 1;
        known->unloads = unloads;
        known->memory = sizeof *known;
        all_tables_memory += sizeof *known;
        known_release(newest);
        newest = known;
    }
    newest->holders++;
    return newest;
}

static struct known_stack *new_stack(struct known_stacks *known, size_t proof_count)
{
    size_t size = sizeof(struct known_stack) + proof_count * sizeof(struct stack_word) +
                  (proof_count + 7) / 8 * 8;
    ASSERT(size <= SLAB_SIZE);
    if (!known->slab || SLAB_SIZE - known->slab->used < size) {
        struct slab *slab = memory_zeroed(sizeof *slab);
        slab->older = known->slab;
        known->slab = slab;
        known->memory += sizeof *slab;
        all_tables_memory += sizeof *slab;
    }
    struct known_stack *stack = (void *)(known->slab->bytes + known->slab->used);
    known->slab->used += size;
    return stack;
}

/* Both proofs hold on this thread up to `matched`, so the same words have the same values. */
static uint16_t count_inherited(const struct stack_place *place, struct stack_proof own)
{
    size_t count = 0;
    for (; count < min_u64(place->matched, own.count); count++) {
        struct stack_proof nearest = known_proof(place->nearest);
        if (nearest.words[count].offset != own.words[count].offset ||
            nearest.is_frame_pointer[count] != own.is_frame_pointer[count])
            break;
    }
    return (uint16_t)count;
}

void known_add(struct known_stacks *known, const struct stack_place *place,
               const struct native_stack *unwound, const void *anchor, uint32_t id)
{
    size_t count = unwound->proof_count;
    struct known_stack *stack = new_stack(known, count);
    struct known_stack *_Atomic *bucket = &known->buckets[place->key % STACK_BUCKETS];
    stack->id = id;
    stack->tree = place->tree;
    stack->key = place->key;
    stack->next = *bucket;
    stack->anchor = (uint32_t)(uintptr_t)anchor;
    stack->proof_count = (uint16_t)count;
    memcpy(stack->proof, unwound->proof, count * sizeof *stack->proof);
    memcpy(stack->proof + count, unwound->is_frame_pointer, count);
    stack->inherited = count_inherited(place, known_proof(stack));
    *bucket = stack;
}
