#include "record/stacks.h"

#include "base/hash.h"
#include "base/wakeup.h"
#include "capture/loader.h"
#include "record/definitions.h"
#include "record/recorder.h"
#include "record/say.h"
#include "record/waiters.h"

#include <pthread.h>

#define THREAD_CACHE_LIMIT (12 * MIB)
#define ALL_CACHES_LIMIT (24 * MIB)
#define LARGEST_SLAB (64 * KIB)
#define LOCK_WAIT MILLISECONDS(1000)

enum { BACKWARD_SLOTS = 32 };

/* Rides on a stack's id: its thread runs none of the user's code, so another may wait for it. */
enum { MAY_BE_AWAITED = 1 << 30 };

/* The stack that last followed another. Only a guess: it is prefetched, and tried first. */
struct successor {
    struct remembered *stack;
    const char *end;
    uint64_t key; /* of its tree */
};

/* The stacks seen with one Python stack and stack pointer form a tree. Where the thread's stack
 * first departs from a proof, that word leads to the next stack to try, so a look-up reads each
 * word about once, however many stacks there are. */
struct remembered {
    struct successor successor;
    uint32_t id;
    uint16_t proof_count;
    uint16_t inherited; /* the words at its start that were checked on the way here */
    struct stack_word proof[];
};

/* Stacks lie together, in the order of their first use. Allocated one by one they would be strewn
 * among the job's own objects, each on a page of its own. */
struct slab {
    struct slab *older;
    size_t used, size;
    char bytes[];
};

struct stack_cache {
    struct remembered *latest;
    struct successor expected; /* the latest's, which has left the processor's cache by now */
    uint64_t unloads;
    _Atomic uint32_t *backward_slot;
    const void *backward_frame;
    struct hash_table known; /* of struct remembered */
    struct slab *slab;
    uint64_t memory;
    struct python_stack python;
    struct waiter waiter;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct native_stack unwound; /* under the lock */
static struct thread *_Atomic forking_thread;
static _Atomic uint64_t all_caches_memory;
HOT_DATA static _Atomic uint32_t backward_callers[BACKWARD_SLOTS];
HOT_DATA static _Atomic size_t backward_slots_used;
static pthread_key_t cache_key;

static bool lock_within_wait(void)
{
    uint64_t deadline = clock_ns(CLOCK_REALTIME) + LOCK_WAIT;
    struct timespec until = {(time_t)(deadline / 1000000000), (long)(deadline % 1000000000)};
    return pthread_mutex_timedlock(&lock, &until) == 0;
}

/* A fork that holds the lock may be waiting, in a library's own fork handler, for a lock that
 * this thread holds. The stack is then given up. */
NOINLINE static void run_locked(void (*work)(void *), void *argument)
{
    while (!lock_within_wait())
        if (forking_thread)
            return;
    recorder_guard(work, argument);
    pthread_mutex_unlock(&lock);
}

void stacks_before_fork(void)
{
    /* A signal handler may fork from under the lock. */
    while (!lock_within_wait())
        if (this_thread.busy)
            return;
    forking_thread = &this_thread;
}

void stacks_after_fork(void)
{
    if (forking_thread != &this_thread)
        return;
    forking_thread = NULL;
    pthread_mutex_unlock(&lock);
}

NOINLINE static void forget_all(struct stack_cache *cache)
{
    for (struct slab *slab; (slab = cache->slab); free(slab))
        cache->slab = slab->older;
    hash_clear(&cache->known);
    cache->latest = NULL;
    cache->expected = (struct successor){0};
    all_caches_memory -= cache->memory;
    cache->memory = 0;
}

static void free_cache(void *cache)
{
    stacks_leave_backward();
    forget_all(cache);
    free(cache);
    this_thread.stacks = NULL;
}

static void create_cache_key(void)
{
    pthread_key_create(&cache_key, free_cache);
}

static struct stack_cache *own_cache(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    if (!this_thread.stacks && (this_thread.stacks = calloc(1, sizeof(struct stack_cache)))) {
        pthread_once(&once, create_cache_key);
        pthread_setspecific(cache_key, this_thread.stacks);
    }
    return this_thread.stacks;
}

struct miss {
    struct stack_cache *cache;
    const void *anchor; /* NULL for the Python stack alone */
    uint64_t key;
    uint32_t caller, id;
    const struct remembered *nearest; /* the last one tried, or NULL */
    size_t matched;                   /* the words of its proof that held */
};

static void charge(struct stack_cache *cache, size_t memory)
{
    cache->memory += memory;
    all_caches_memory += memory;
}

/* Slabs grow with the cache, so a thread with few stacks takes little. */
static struct remembered *new_stack(struct stack_cache *cache, size_t size)
{
    if (!cache->slab || cache->slab->size - cache->slab->used < size) {
        size_t slab_size = max_u64(size, min_u64(cache->memory, LARGEST_SLAB));
        struct slab *slab = memory_zeroed(sizeof *slab + slab_size);
        *slab = (struct slab){cache->slab, 0, slab_size};
        cache->slab = slab;
        charge(cache, sizeof *slab + slab_size);
    }
    struct remembered *stack = (void *)(cache->slab->bytes + cache->slab->used);
    cache->slab->used += size;
    return stack;
}

static void remember(const struct miss *miss)
{
    struct stack_cache *cache = miss->cache;
    size_t proof_size = unwound.proof_count * sizeof *unwound.proof;
    if (cache->memory > THREAD_CACHE_LIMIT ||
        (cache->memory && all_caches_memory > ALL_CACHES_LIMIT)) {
        forget_all(cache);
        return;
    }
    struct remembered *stack = new_stack(cache, sizeof *stack + proof_size);
    stack->id = miss->id;
    stack->proof_count = (uint16_t)unwound.proof_count;
    while (stack->inherited < min_u64(miss->matched, unwound.proof_count) &&
           !memcmp(&miss->nearest->proof[stack->inherited], &unwound.proof[stack->inherited],
                   sizeof *unwound.proof))
        stack->inherited++;
    memcpy(stack->proof, unwound.proof, proof_size);
    hash_put(&cache->known, miss->key, (uintptr_t)stack);
    charge(cache, 4 * sizeof(struct hash_slot));
}

static void identify(void *argument)
{
    static bool unwinder_worked;
    struct miss *miss = argument;
    unwound.count = unwound.proof_count = 0;
    unwound.truncated = false;
    bool native = miss->anchor && settings_allow(PART_NATIVE) &&
                  native_unwind(&unwound, miss->anchor, NATIVE_FRAMES);
    if (miss->anchor && unwinder_worked && !native) {
        record_trouble(TROUBLE_NO_UNWINDER);
        say("the job closed libunwind's descriptors; new stacks have no native frames");
    }
    if (miss->anchor)
        unwinder_worked = native;
    struct stack_cache *cache = miss->cache;
    bool is_awaited = miss->caller && !this_thread.is_autograd;
    miss->id = define_stack(&unwound, &cache->python, miss->caller, is_awaited);
    if (miss->id && miss->anchor && !is_awaited &&
        waiter_may_exist(&cache->waiter, &unwound, &cache->python))
        miss->id |= MAY_BE_AWAITED;
    bool is_empty = !unwound.count && !cache->python.count;
    if ((miss->id || is_empty || definitions_are_full()) && (unwound.proof_count || !native))
        remember(miss);
}

/* Between two allocations the job pushes proofs out of the processor's cache, but training repeats
 * itself, so the next one can be on its way meanwhile. */
static void expect_successor(struct stack_cache *cache, struct remembered *stack)
{
    enum { CACHE_LINE = 64 };
    cache->latest = stack;
    cache->expected = stack->successor;
    for (const char *line = (const char *)cache->expected.stack; line < cache->expected.end;
         line += CACHE_LINE)
        __builtin_prefetch(line, 0, 2);
}

static void learn_successor(struct stack_cache *cache, struct remembered *stack, uint64_t key)
{
    if (cache->latest == stack)
        return;
    if (cache->latest)
        cache->latest->successor =
            (struct successor){stack, (const char *)(stack->proof + stack->proof_count), key};
    expect_successor(cache, stack);
}

static uint32_t look_up(struct stack_cache *cache, const void *anchor, uint32_t caller)
{
    if (cache->unloads != loader_unloads) {
        cache->unloads = loader_unloads;
        forget_all(cache);
    }
    uint64_t key =
        hash_step(hash_step(python_fingerprint(&cache->python), (uintptr_t)anchor), caller);
    struct remembered *expected = cache->expected.key == key ? cache->expected.stack : NULL;
    if (expected && native_proof_check(expected->proof, 0, expected->proof_count, anchor) ==
                        expected->proof_count) {
        expect_successor(cache, expected);
        return expected->id;
    }
    struct miss miss = {cache, anchor, key, caller, 0, NULL, 0};
    for (struct remembered *stack; (stack = (void *)hash_get(&cache->known, miss.key));) {
        miss.nearest = stack;
        miss.matched =
            native_proof_check(stack->proof, stack->inherited, stack->proof_count, anchor);
        if (miss.matched == stack->proof_count) {
            /* An empty proof always holds, so as a guess it would hide those above it. */
            if (stack->proof_count || miss.key == key)
                learn_successor(cache, stack, key);
            return stack->id;
        }
        miss.key = hash_step(miss.key + miss.matched,
                             native_word(anchor, stack->proof[miss.matched].offset));
    }
    python_walk(&cache->python);
    run_locked(identify, &miss);
    return miss.id;
}

/* With calls from different lines under way at once, nothing tells whose node this is. */
static uint32_t backward_caller(void)
{
    uint32_t caller = 0;
    for (size_t i = 0, used = backward_slots_used; i < used; i++) {
        uint32_t stack = atomic_load_explicit(&backward_callers[i], memory_order_relaxed);
        if (stack && caller && stack != caller)
            return 0;
        caller = stack ? stack : caller;
    }
    return caller;
}

static void find_waiter(void *argument)
{
    struct stack_cache *cache = argument;
    python_walk(&cache->python);
    waiter_find(&cache->waiter, &cache->python);
}

NOINLINE static uint32_t join_waiter(struct stack_cache *cache, const void *anchor, uint32_t alone)
{
    for (size_t tries = 0; waiter_is_due(&cache->waiter, tries); tries++)
        run_locked(find_waiter, cache);
    uint32_t joined = cache->waiter.stack ? look_up(cache, anchor, cache->waiter.stack) : 0;
    return joined ? joined : alone;
}

HOT FLATTEN NOINLINE uint32_t stacks_capture(void)
{
    const void *anchor = __builtin_frame_address(0);
    struct stack_cache *cache = own_cache();
    if (!cache)
        return 0;
    /* An exception left backward(); catching it here would need the job's C++ runtime. */
    if (cache->backward_slot && anchor > cache->backward_frame)
        stacks_leave_backward();
    /* Volatile forbids a tail call, which would give up the anchor's frame. */
    volatile uint32_t id = look_up(cache, anchor, this_thread.is_autograd ? backward_caller() : 0);
    if (__builtin_expect(id & MAY_BE_AWAITED, 0))
        id = join_waiter(cache, anchor, id & ~MAY_BE_AWAITED);
    return id;
}

uint32_t stacks_capture_failure(void)
{
    struct stack_cache *cache = own_cache();
    if (cache)
        waiter_insist(&cache->waiter);
    return stacks_capture();
}

void stacks_enter_backward(void)
{
    struct stack_cache *cache = own_cache();
    stacks_leave_backward();
    uint32_t stack = cache ? look_up(cache, NULL, 0) : 0;
    for (size_t i = 0; stack && i < BACKWARD_SLOTS && !cache->backward_slot; i++) {
        uint32_t vacant = 0;
        size_t used = i;
        atomic_compare_exchange_strong(&backward_slots_used, &used, i + 1);
        if (atomic_compare_exchange_strong(&backward_callers[i], &vacant, stack)) {
            cache->backward_slot = &backward_callers[i];
            cache->backward_frame = __builtin_frame_address(0);
        }
    }
}

void stacks_leave_backward(void)
{
    struct stack_cache *cache = this_thread.stacks;
    if (cache && cache->backward_slot) {
        *cache->backward_slot = 0;
        cache->backward_slot = NULL;
    }
}

static void find_callers(void *argument)
{
    struct callers *callers = argument;
    if (native_unwind(&unwound, __builtin_frame_address(0), COUNT_OF(callers->addresses)))
        memcpy(callers->addresses, unwound.addresses, unwound.count * sizeof *unwound.addresses);
}

struct callers stacks_callers(void)
{
    struct callers callers = {0};
    run_locked(find_callers, &callers);
    return callers;
}
