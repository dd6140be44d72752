#include "tools/replay/replay.h"

enum { SKETCHED_REPEATS = 16, PREFETCHED = 16 };

/* Each distinct one takes as long as this many entries. */
enum { WORK_PER_REQUEST = 4 };

struct replay {
    const struct request_log *log;
    const struct question *question;
    uint64_t number;
    struct allocator allocator;
    uint64_t *sizes;
    uint64_t untraced, library_bytes, private_bytes;
    uint64_t untraced_to_come; /* at most, before the next reading */
    bool crowds_driver;
    uint64_t headroom, cap;
    int64_t tightest;
    uint64_t stranded; /* at that moment */
    uint64_t peak_allocated, peak_reserved, peak_with_private, left_out;
    uint64_t shrunk; /* how often one of `sizes` has */
    size_t next;     /* entry */
    uint64_t work;
};

uint64_t replay_count(const struct request_log *log)
{
    uint64_t count = log->entry_budget / (log->entries.count + log->initial.blocks.count);
    count = min_u64(max_u64(count, FEWEST_REPLAYS), MOST_REPLAYS);
    return max_u64(count, 2 * log->failed_requests.count);
}

uint64_t replay_least_work(const struct request_log *log)
{
    uint64_t work = log->entries.count + WORK_PER_REQUEST * log->requests.list.count;
    vec_each (repeat, &log->repeats)
        work -= repeat->period * (repeat->times - 1);
    return work;
}

/* The memory that a strict replay withholds. It makes up for the replays that a long log does not
 * get: up to 1% with the fewest, and 0.25% with the most. The first strict replays withhold all of
 * that, and later ones a random part. */
static uint64_t headroom_for(const struct request_log *log, uint64_t memory, uint64_t number)
{
    uint64_t most =
        log->headroom ? log->headroom : memory / (100 + 300 * replay_count(log) / MOST_REPLAYS);
    if (!replay_is_strict(number))
        return 0;
    return number < FEWEST_REPLAYS ? most : scramble(number) % (most + 1);
}

uint64_t question_cap(const struct request_log *log, const struct question *question, bool at_least)
{
    if (question->conf.fraction > 0 && question->conf.fraction != log->conf.fraction)
        return conf_cap(&question->conf, question->capacity);
    uint64_t cap = at_least ? log->cap.least : log->cap.most;
    if (cap == NO_LIMIT)
        return conf_cap(&question->conf, question->capacity);
    return (uint64_t)((double)cap * ((double)question->capacity / (double)log->capacity));
}

/* The limit that can have made PyTorch empty its cache with no refusal on record: a cap, or in a
 * snapshot, which has no refusals, the GPU itself. */
static uint64_t unrecorded_limit(const struct request_log *log)
{
    uint64_t limit = log->is_snapshot ? log->capacity : conf_cap(&log->conf, log->capacity);
    return min_u64(log->cap.least, limit);
}

/* What the default pools could reserve, were it not for the headroom and the cap. */
static int64_t room_of(const struct replay *replay)
{
    return (int64_t)(replay->question->capacity - replay->untraced - replay->library_bytes -
                     replay->private_bytes);
}

static int64_t limit_of(const struct replay *replay)
{
    int64_t room = room_of(replay);
    int64_t cap = (int64_t)(min_u64(replay->cap, INT64_MAX) - replay->private_bytes);
    return room < cap ? room : cap;
}

static void set_limits(struct replay *replay)
{
    int64_t room = room_of(replay);
    replay->allocator.room = minus_or_zero(room > 0 ? (uint64_t)room : 0, replay->headroom);
    replay->allocator.cap = minus_or_zero(replay->cap, replay->private_bytes + replay->headroom);
}

/* What could still be reserved after emptying the cache. An expandable segment's last page may pass
 * a cap. */
static int64_t spare_of(const struct replay *replay)
{
    int64_t spare =
        limit_of(replay) - (int64_t)(replay->allocator.reserved - replay->allocator.releasable);
    return spare > 0 ? spare : 0;
}

static uint64_t stranded_in(const struct allocator *allocator)
{
    return allocator->reserved - allocator->releasable - allocator->in_blocks;
}

static int64_t shortfall_of(const struct replay *replay)
{
    return (int64_t)replay->headroom - (int64_t)replay->allocator.shortfall;
}

static void note_levels(struct replay *replay)
{
    const struct allocator *allocator = &replay->allocator;
    replay->peak_allocated =
        max_u64(replay->peak_allocated, allocator->in_blocks - allocator->pending_bytes);
    replay->peak_reserved = max_u64(replay->peak_reserved, allocator->reserved);
    replay->peak_with_private =
        max_u64(replay->peak_with_private, allocator->reserved + replay->private_bytes);
    replay->crowds_driver |=
        allocator->reserved + replay->untraced_to_come > allocator->room + replay->headroom;
    int64_t spare = spare_of(replay);
    if (spare < replay->tightest) {
        replay->tightest = spare;
        replay->stranded = stranded_in(&replay->allocator);
    }
}

static bool allocate(struct replay *replay, uint32_t slot, uint32_t request)
{
    uint32_t stream = replay->log->requests.list.items[request].stream;
    if (!allocator_malloc(&replay->allocator, slot, stream, replay->sizes[request]))
        return false;
    note_levels(replay);
    return true;
}

/* PyTorch tries cuDNN's other algorithms, and keeps to the first whose workspace it gets. How much
 * smaller each is differs from replay to replay. The last needs none. */
static void allocate_optional(struct replay *replay, uint32_t slot, uint32_t request)
{
    static const uint64_t divisors[] = {4, UINT32_MAX, 2, 4, 3, 8};
    uint64_t divisor = divisors[replay->number / 2 % COUNT_OF(divisors)];
    uint64_t *size = &replay->sizes[request];
    while (!allocate(replay, slot, request)) {
        replay->left_out++;
        if (*size <= SMALL_REQUEST)
            return;
        *size = conf_round_up(&replay->allocator.conf, *size / divisor + 1);
        replay->shrunk++;
    }
}

/* For what the allocator has no part in. */
static bool refuse(struct replay *replay, uint64_t lacking)
{
    struct allocator *allocator = &replay->allocator;
    return allocator_stays_within(allocator, allocator->reserved, lacking + replay->headroom);
}

/* After memory outside the default pools has changed: whether it and the cache still fit. */
static bool has_room_left(struct replay *replay, bool may_empty_cache)
{
    struct allocator *allocator = &replay->allocator;
    set_limits(replay);
    if (may_empty_cache && !allocator_stays_within(allocator, allocator->room, 0))
        allocator_empty_cache(allocator);
    int64_t lacking = (int64_t)allocator->reserved - room_of(replay);
    if (lacking > 0)
        return refuse(replay, (uint64_t)lacking);
    note_levels(replay);
    return true;
}

static bool replay_entry(struct replay *replay, struct log_entry entry)
{
    const struct request_log *log = replay->log;
    struct allocator *allocator = &replay->allocator;
    switch ((enum log_entry_kind)entry.kind) {
    case LOG_ALLOC:
        return allocate(replay, entry.slot, entry.operand);
    case LOG_FAILED_ALLOC:
        allocator_malloc(allocator, log->slot_count, log->requests.list.items[entry.operand].stream,
                         replay->sizes[entry.operand]);
        allocator_free(allocator, log->slot_count);
        return true;
    case LOG_OPTIONAL_ALLOC:
        allocate_optional(replay, entry.slot, entry.operand);
        return true;
    case LOG_DEFER_FREE:
        allocator_defer_free(allocator, entry.slot);
        return true;
    case LOG_FREE:
        allocator_free(allocator, entry.slot);
        return true;
    case LOG_EMPTY_CACHE:
        /* If a limit explains it, it was most likely no call of empty_cache(), and the model will
         * do it when it must. One replay in four takes it for a call all the same. */
        if (log->amounts.items[entry.operand] <= unrecorded_limit(log) || replay->number % 4 == 2)
            allocator_empty_cache(allocator);
        return true;
    case LOG_LIBRARY_BYTES:
        replay->library_bytes = log->amounts.items[entry.operand];
        return has_room_left(replay, false); /* a library cannot empty PyTorch's cache */
    case LOG_PRIVATE_BYTES:
        replay->private_bytes = log->amounts.items[entry.operand];
        return has_room_left(replay, false); /* nor can PyTorch, during a capture */
    case LOG_UNTRACED: {
        const struct bounds *bounds = &log->untraced.items[entry.operand];
        replay->untraced = replay_is_strict(replay->number) ? bounds->most : bounds->least;
        replay->untraced_to_come = log->has_readings ? bounds->most - replay->untraced : 0;
        return has_room_left(replay, true);
    }
    }
    return true;
}

FLATTEN static bool run_until(struct replay *replay, size_t end)
{
    const struct log_entry *entries = replay->log->entries.items;
    size_t next = replay->next;
    bool fits = true;
    while (fits && next < end) {
        /* A job whose sizes keep changing has more requests than the processor's cache holds. */
        if (next + PREFETCHED < end && entries[next + PREFETCHED].kind == LOG_ALLOC) {
            __builtin_prefetch(&replay->sizes[entries[next + PREFETCHED].operand]);
            __builtin_prefetch(
                &replay->log->requests.list.items[entries[next + PREFETCHED].operand].stream);
        }
        fits = replay_entry(replay, entries[next++]);
    }
    replay->work += next - replay->next;
    replay->next = next;
    return fits;
}

/* Runs the periods until the allocator is as it was after an earlier one, and skips whole rounds of
 * that cycle. The earlier one is the last whose number is a power of two. */
static bool run_repeat(struct replay *replay, const struct repeat *repeat, size_t most_times)
{
    uint64_t earlier = 0, left_out_then = 0;
    size_t earlier_times = 0;
    if (!run_until(replay, repeat->start))
        return false;
    if (repeat->period < replay->log->slot_count / 4)
        return true; /* the fingerprints would take longer than the entries */
    for (size_t times = 1; times < repeat->times; times++) {
        if (!run_until(replay, replay->next + repeat->period))
            return false;
        uint64_t fingerprint = allocator_fingerprint(&replay->allocator) + replay->shrunk;
        if (times == most_times || (earlier_times && fingerprint == earlier)) {
            size_t cycle = times == most_times ? 1 : times - earlier_times;
            size_t rounds = (repeat->times - times) / cycle;
            replay->next += rounds * cycle * repeat->period;
            replay->left_out += rounds * (replay->left_out - left_out_then);
            break;
        }
        if (times >= 2 * earlier_times) {
            earlier = fingerprint;
            earlier_times = times;
            left_out_then = replay->left_out;
        }
    }
    return true;
}

/* Sets up the initial state. The first two entries say what else is on the GPU. */
static bool replay_start(struct replay *replay)
{
    const struct request_log *log = replay->log;
    ASSERT(log->entries.items[0].kind == LOG_UNTRACED);
    ASSERT(log->entries.items[1].kind == LOG_LIBRARY_BYTES);
    if (!run_until(replay, 2))
        return false;
    if (replay->number / 2 % 2 == 0 && initial_state_applies(&log->conf, &replay->question->conf))
        initial_state_restore(&log->initial, &log->conf, &replay->allocator, replay->sizes);
    replay->work += log->initial.blocks.count;
    if (!has_room_left(replay, true) ||
        !initial_state_pack(&log->initial, &log->requests, &replay->allocator, replay->sizes))
        return false;
    note_levels(replay);
    return true;
}

static struct outcome replay_end(struct replay *replay)
{
    const struct request_log *log = replay->log;
    struct outcome outcome = {.fits = true, .time = UNKNOWN};
    if (log->end == ENDS_AT_PYTORCH_OOM) {
        size_t choice = replay->number / 2 % log->failed_requests.count;
        outcome.fits = allocate(replay, log->slot_count, log->failed_requests.items[choice]);
        outcome.margin = outcome.fits ? spare_of(replay) : shortfall_of(replay);
    } else if (log->end == ENDS_AT_LIBRARY_OOM) {
        outcome.margin = room_of(replay) - (int64_t)replay->allocator.reserved -
                         (int64_t)min_u64(log->failure->requested, LARGEST_SIZE);
        outcome.fits = outcome.margin >= 0 || refuse(replay, (uint64_t)-outcome.margin);
        outcome.waits_for_cache =
            !outcome.fits && (uint64_t)-outcome.margin <= replay->allocator.releasable;
    } else {
        outcome.margin = replay->tightest;
    }
    outcome.tightest = replay->tightest;
    outcome.stranded =
        log->end == ENDS_WITHOUT_OOM ? replay->stranded : stranded_in(&replay->allocator);
    return outcome;
}

static enum segment_order order_for(const struct request_log *log, const struct question *question,
                                    uint64_t number)
{
    /* The trace does not show the order in which address ranges come. */
    if (question->conf.expandable)
        return number / 4 % 2 == number / 2 % 2 ? ORDER_NEWEST_FIRST : ORDER_OLDEST_FIRST;
    /* A rerun may meet an order that no seed gives, so "fits" must not depend on the driver's rule.
     * Three strict replays in four follow none. */
    if (!log->ties_by_age && replay_is_strict(number) && number % 8 != 1)
        return ORDER_RANDOM;
    return log->orders.items[(number / 2 + number / 8 + number % 2) % log->orders.count];
}

static struct outcome run(const struct request_log *log, const struct question *question,
                          uint64_t number, size_t most_times)
{
    struct replay replay = {
        .log = log,
        .question = question,
        .number = number,
        .allocator = {.conf = question->conf,
                      .capacity = question->capacity,
                      .next_address = MIDDLE_KEY, /* above the initial segments */
                      .placement = {.order = order_for(log, question, number),
                                    .seed = scramble(number)}},
        .sizes = guess_sizes(&log->size_stats, &log->requests, &question->conf, number),
        .cap = question_cap(log, question, replay_is_strict(number)),
    };
    replay.headroom = headroom_for(log, min_u64(question->capacity, replay.cap), number);
    replay.tightest = (int64_t)question->capacity;

    bool fits = replay_start(&replay);
    vec_each (repeat, &log->repeats)
        fits = fits && run_repeat(&replay, repeat, most_times);
    fits = fits && run_until(&replay, log->entries.count);
    struct outcome outcome = {
        .margin = shortfall_of(&replay),
        .stranded = stranded_in(&replay.allocator),
        .time = log->timestamps.items[minus_or_zero(replay.next, 1) / ENTRIES_PER_TIMESTAMP]};
    if (fits)
        outcome = replay_end(&replay);
    outcome.peak_allocated = replay.peak_allocated;
    outcome.peak_reserved = replay.peak_reserved;
    outcome.left_out = replay.left_out;
    outcome.crowds_driver = replay.crowds_driver;
    outcome.peak_with_private = replay.peak_with_private;
    outcome.nearest_miss = replay.allocator.nearest_miss;
    outcome.work = replay.work + WORK_PER_REQUEST * log->requests.list.count;
    allocator_destroy(&replay.allocator);
    free(replay.sizes);
    return outcome;
}

struct outcome replay_run(const struct request_log *log, const struct question *question,
                          uint64_t number)
{
    return run(log, question, number, SIZE_MAX);
}

struct outcome replay_sketch(const struct request_log *log, const struct question *question,
                             uint64_t number)
{
    return run(log, question, number, SKETCHED_REPEATS);
}
