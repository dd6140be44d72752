#include "tools/whatif/replay.h"

struct trial {
    const struct script *script;
    const struct question *question;
    uint64_t number;
    bool is_strict;
    struct allocator allocator;
    uint64_t *sizes;
    uint64_t untraced, other, private_bytes;
    uint64_t headroom, cap, unseen_limit;
    int64_t tightest;
    uint64_t stranded; /* at that moment */
};

uint64_t trial_count(const struct script *script)
{
    uint64_t count = script->effort / (script->moves.count + script->opening.blocks.count);
    count = min_u64(max_u64(count, FEWEST_TRIALS), MOST_TRIALS);
    return max_u64(count, 2 * script->failed_requests.count);
}

/* It stands in for the trials that a long script does not get: 1% of the memory, or a quarter of
 * that with all of them. The first strict trials keep all of it, and later ones some part. */
static uint64_t headroom_for(const struct script *script, uint64_t memory, uint64_t number)
{
    uint64_t most = memory / (100 + 300 * trial_count(script) / MOST_TRIALS);
    if (!trial_is_strict(number))
        return 0;
    return number < FEWEST_TRIALS ? most : scramble(number) % (most + 1);
}

uint64_t question_cap(const struct script *script, const struct question *question, bool at_least)
{
    if (question->conf.fraction > 0 && question->conf.fraction != script->conf.fraction)
        return conf_cap(&question->conf, question->capacity);
    uint64_t cap = at_least ? script->cap_least : script->cap_most;
    if (cap == NO_LIMIT)
        return conf_cap(&question->conf, question->capacity);
    return (uint64_t)((double)cap * ((double)question->capacity / (double)script->capacity));
}

/* What made the recorded allocator flush with no refusal on record: a cap, or in a snapshot, which
 * has no refusals, the GPU itself. */
static uint64_t unseen_limit(const struct script *script)
{
    uint64_t limit =
        script->is_snapshot ? script->capacity : conf_cap(&script->conf, script->capacity);
    return min_u64(script->cap_least, limit);
}

/* What the default pools could reserve, were it not for the headroom and the cap. */
static int64_t room_of(const struct trial *trial)
{
    return (int64_t)(trial->question->capacity - trial->untraced - trial->other -
                     trial->private_bytes);
}

static int64_t limit_of(const struct trial *trial)
{
    int64_t room = room_of(trial);
    int64_t cap = (int64_t)(min_u64(trial->cap, INT64_MAX) - trial->private_bytes);
    return room < cap ? room : cap;
}

static void set_limits(struct trial *trial)
{
    int64_t room = room_of(trial);
    trial->allocator.room = minus_or_zero(room > 0 ? (uint64_t)room : 0, trial->headroom);
    trial->allocator.cap = minus_or_zero(trial->cap, trial->private_bytes + trial->headroom);
}

/* What could still be reserved after a flush. An expandable segment's last page may pass a cap. */
static int64_t spare_of(const struct trial *trial)
{
    int64_t spare =
        limit_of(trial) - (int64_t)(trial->allocator.reserved - trial->allocator.releasable);
    return spare > 0 ? spare : 0;
}

static uint64_t stranded_in(const struct allocator *allocator)
{
    return allocator->reserved - allocator->releasable - allocator->in_blocks;
}

static int64_t shortfall_of(const struct trial *trial)
{
    return (int64_t)trial->headroom - (int64_t)trial->allocator.shortfall;
}

static bool take(struct trial *trial, uint32_t slot, uint32_t request)
{
    uint32_t stream = trial->script->requests.list.items[request].stream;
    if (!allocator_take(&trial->allocator, slot, stream, trial->sizes[request]))
        return false;
    int64_t spare = spare_of(trial);
    if (spare < trial->tightest) {
        trial->tightest = spare;
        trial->stranded = stranded_in(&trial->allocator);
    }
    return true;
}

/* Whether the cache leaves room for what has just grown beside it. */
static bool make_way(struct trial *trial, bool may_flush)
{
    struct allocator *allocator = &trial->allocator;
    set_limits(trial);
    if (may_flush && allocator->reserved > allocator->room)
        allocator_flush(allocator);
    int64_t lacking = (int64_t)allocator->reserved - room_of(trial);
    allocator->shortfall = (uint64_t)lacking + trial->headroom;
    return lacking <= 0;
}

static bool play(struct trial *trial, struct move move)
{
    const struct script *script = trial->script;
    struct allocator *allocator = &trial->allocator;
    switch ((enum move_kind)move.kind) {
    case MOVE_TAKE:
        return take(trial, move.slot, move.operand);
    case MOVE_ATTEMPT:
        allocator_take(allocator, script->slot_count,
                       script->requests.list.items[move.operand].stream,
                       trial->sizes[move.operand]);
        allocator_give_back(allocator, script->slot_count);
        return true;
    case MOVE_DEFER:
        allocator_defer(allocator, move.slot);
        return true;
    case MOVE_GIVE_BACK:
        allocator_give_back(allocator, move.slot);
        return true;
    case MOVE_FLUSH:
        /* One that a limit explains was most likely not the program's own. */
        if (script->amounts.items[move.operand] <= trial->unseen_limit || trial->number % 4 == 2)
            allocator_flush(allocator);
        return true;
    case MOVE_OTHER:
        trial->other = script->amounts.items[move.operand];
        return make_way(trial, false); /* a library cannot flush PyTorch's cache */
    case MOVE_PRIVATE:
        trial->private_bytes = script->amounts.items[move.operand];
        return make_way(trial, false); /* nor can PyTorch, during a capture */
    case MOVE_STRETCH: {
        const struct stretch *stretch = &script->stretches.items[move.operand];
        trial->untraced = trial->is_strict ? stretch->most : stretch->least;
        return make_way(trial, true);
    }
    }
    return true;
}

/* The first two moves say what else is on the device. */
static bool open_script(struct trial *trial, size_t *next)
{
    const struct script *script = trial->script;
    for (; *next < 2; ++*next)
        if (!play(trial, script->moves.items[*next]))
            return false;
    if (trial->number / 2 % 2 == 0 && opening_carries_over(&script->conf, &trial->question->conf))
        opening_lay(&script->opening, &script->conf, &trial->allocator, trial->sizes);
    return make_way(trial, true) &&
           opening_pack(&script->opening, &script->requests, &trial->allocator, trial->sizes);
}

static struct outcome meet_goal(struct trial *trial)
{
    const struct script *script = trial->script;
    struct outcome outcome = {.fits = true, .time = UNKNOWN};
    if (script->goal == GOAL_TENSOR) {
        size_t choice = trial->number / 2 % script->failed_requests.count;
        outcome.fits = take(trial, script->slot_count, script->failed_requests.items[choice]);
        outcome.margin = outcome.fits ? spare_of(trial) : shortfall_of(trial);
    } else if (script->goal == GOAL_LIBRARY) {
        outcome.margin = room_of(trial) - (int64_t)trial->allocator.reserved -
                         (int64_t)min_u64(script->failure->requested, LARGEST_SIZE);
        outcome.fits = outcome.margin >= 0;
    } else {
        outcome.margin = trial->tightest;
    }
    outcome.tightest = trial->tightest;
    outcome.stranded = script->goal == GOAL_END ? trial->stranded : stranded_in(&trial->allocator);
    return outcome;
}

static enum tie tie_for(const struct script *script, const struct question *question,
                        uint64_t number)
{
    /* The trace does not show the order in which address ranges come. */
    if (question->conf.expandable)
        return number / 4 % 2 == number / 2 % 2 ? TIE_NEWER : TIE_OLDER;
    /* A rerun may meet an order that no seed gives, so a yes must not hang on the driver's rule.
     * Three strict trials in four follow none. */
    if (!script->ties_by_age && trial_is_strict(number) && number % 8 != 1)
        return TIE_SHUFFLED;
    return script->ties.items[(number / 2 + number / 8 + number % 2) % script->ties.count];
}

struct outcome trial_run(const struct script *script, const struct question *question,
                         uint64_t number)
{
    struct trial trial = {
        .script = script,
        .question = question,
        .number = number,
        .is_strict = trial_is_strict(number),
        .allocator = {.conf = question->conf,
                      .capacity = question->capacity,
                      .next_address = FIRST_RANK, /* above those of the opening */
                      .placement = {.tie = tie_for(script, question, number),
                                    .seed = scramble(number)}},
        .sizes = habits_guess(&script->habits, &script->requests, &question->conf, number),
        .cap = question_cap(script, question, trial_is_strict(number)),
        .unseen_limit = unseen_limit(script),
    };
    trial.headroom = headroom_for(script, min_u64(question->capacity, trial.cap), number);
    trial.tightest = (int64_t)question->capacity;

    size_t next = 0;
    bool fits = open_script(&trial, &next);
    while (fits && next < script->moves.count)
        fits = play(&trial, script->moves.items[next++]);
    struct outcome outcome = {.margin = shortfall_of(&trial),
                              .time = script->times.items[minus_or_zero(next, 1) / MOVES_PER_TIME]};
    if (fits)
        outcome = meet_goal(&trial);
    allocator_destroy(&trial.allocator);
    free(trial.sizes);
    return outcome;
}
