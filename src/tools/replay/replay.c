#include "tools/replay/replay.h"

struct replay {
    const struct request_log *log;
    const struct question *question;
    uint64_t number;
    struct allocator allocator;
    uint64_t *sizes;
    uint64_t untraced, library_bytes, private_bytes;
    uint64_t headroom, cap;
    int64_t tightest;
    uint64_t stranded; /* at that moment */
    uint64_t peak_allocated, peak_reserved, left_out;
};

uint64_t replay_count(const struct request_log *log)
{
    uint64_t count = log->entry_budget / (log->entries.count + log->initial.blocks.count);
    count = min_u64(max_u64(count, FEWEST_REPLAYS), MOST_REPLAYS);
    return max_u64(count, 2 * log->failed_requests.count);
}

/* The memory that a strict replay withholds. It makes up for the replays that a long log does not
 * get: up to 1% with the fewest, and 0.25% with the most. The first strict replays withhold all of
 * that, and later ones a random part. */
static uint64_t headroom_for(const struct request_log *log, uint64_t memory, uint64_t number)
{
    uint64_t most = memory / (100 + 300 * replay_count(log) / MOST_REPLAYS);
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

static bool allocate(struct replay *replay, uint32_t slot, uint32_t request)
{
    uint32_t stream = replay->log->requests.list.items[request].stream;
    if (!allocator_malloc(&replay->allocator, slot, stream, replay->sizes[request]))
        return false;
    const struct allocator *allocator = &replay->allocator;
    replay->peak_allocated =
        max_u64(replay->peak_allocated, allocator->in_blocks - allocator->pending_bytes);
    replay->peak_reserved = max_u64(replay->peak_reserved, allocator->reserved);
    int64_t spare = spare_of(replay);
    if (spare < replay->tightest) {
        replay->tightest = spare;
        replay->stranded = stranded_in(&replay->allocator);
    }
    return true;
}

/* After memory outside the default pools has changed: whether it and the cache still fit. */
static bool has_room_left(struct replay *replay, bool may_empty_cache)
{
    struct allocator *allocator = &replay->allocator;
    set_limits(replay);
    if (may_empty_cache && allocator->reserved > allocator->room)
        allocator_empty_cache(allocator);
    int64_t lacking = (int64_t)allocator->reserved - room_of(replay);
    allocator->shortfall = (uint64_t)lacking + replay->headroom;
    return lacking <= 0;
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
        replay->left_out += !allocate(replay, entry.slot, entry.operand);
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
        return has_room_left(replay, true);
    }
    }
    return true;
}

/* Sets up the initial state. The first two entries say what else is on the GPU. */
static bool replay_start(struct replay *replay, size_t *next)
{
    const struct request_log *log = replay->log;
    ASSERT(log->entries.items[0].kind == LOG_UNTRACED);
    ASSERT(log->entries.items[1].kind == LOG_LIBRARY_BYTES);
    for (; *next < 2; ++*next)
        if (!replay_entry(replay, log->entries.items[*next]))
            return false;
    if (replay->number / 2 % 2 == 0 && initial_state_applies(&log->conf, &replay->question->conf))
        initial_state_restore(&log->initial, &log->conf, &replay->allocator, replay->sizes);
    return has_room_left(replay, true) &&
           initial_state_pack(&log->initial, &log->requests, &replay->allocator, replay->sizes);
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
        outcome.fits = outcome.margin >= 0;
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

struct outcome replay_run(const struct request_log *log, const struct question *question,
                          uint64_t number)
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

    size_t next = 0;
    bool fits = replay_start(&replay, &next);
    while (fits && next < log->entries.count)
        fits = replay_entry(&replay, log->entries.items[next++]);
    struct outcome outcome = {
        .margin = shortfall_of(&replay),
        .time = log->timestamps.items[minus_or_zero(next, 1) / ENTRIES_PER_TIMESTAMP]};
    if (fits)
        outcome = replay_end(&replay);
    outcome.peak_allocated = replay.peak_allocated;
    outcome.peak_reserved = replay.peak_reserved;
    outcome.left_out = replay.left_out;
    allocator_destroy(&replay.allocator);
    free(replay.sizes);
    return outcome;
}
