#include "core/steps/steps.h"

#include "core/pytorch/conf.h"

enum { WINDOW_MICROSECONDS = 1000000, STALE_PERIODS = 4, MOST_MARKS_AT_ONCE = 64 };

enum { FEWEST_PASSES = 3, BATCH_ALLOCATIONS = 4 };

static const size_t stretch_limits[SERIES_COUNT] = {512, FEW_STRETCHES, FEW_STRETCHES};

static uint64_t site_key(uint32_t stack)
{
    return __builtin_bswap64(stack * 0x9e3779b97f4a7c15);
}

struct site_stats *steps_site(const struct steps *steps, uint32_t stack)
{
    uint64_t position = hash_get(&steps->positions, site_key(stack));
    return position ? &steps->sites.items[position - 1] : NULL;
}

struct site_stats *steps_add_site(struct steps *steps, uint32_t stack)
{
    if (steps->sites.count == MAX_STEP_SITES)
        return NULL;
    struct site_stats *stats = vec_push(&steps->sites);
    *stats = (struct site_stats){.stack = stack};
    hash_put(&steps->positions, site_key(stack), steps->sites.count);
    steps->hints[stack % SITE_HINTS] = (uint16_t)(steps->sites.count - 1);
    return stats;
}

/* As steps_site. Stacks are numbered in order, so a hint is seldom wrong, where the table's probes
 * often collide. */
static struct site_stats *site_by_hint(struct steps *steps, uint32_t stack)
{
    uint16_t *hint = &steps->hints[stack % SITE_HINTS];
    if (*hint < steps->sites.count && steps->sites.items[*hint].stack == stack)
        return &steps->sites.items[*hint];
    struct site_stats *stats = steps_site(steps, stack);
    if (stats)
        *hint = (uint16_t)(stats - steps->sites.items);
    return stats;
}

struct shape *steps_shapes(struct steps *steps, struct site_stats *stats)
{
    if (!stats->shapes) {
        *vec_push(&steps->shapes) = (struct shape){.state = SHAPE_EMPTY};
        stats->shapes = (uint32_t)steps->shapes.count;
    }
    return &steps->shapes.items[stats->shapes - 1];
}

void steps_note_collected(struct steps *steps, uint32_t stack, uint64_t bytes)
{
    struct site_stats *stats = steps_site(steps, stack);
    if (stats)
        stats->collected += bytes;
}

static void catch_up(const struct steps *steps, struct site_stats *stats)
{
    const struct series *outer = &steps->series[SERIES_OUTER];
    if (stats->seen < steps->last_backward) {
        stats->highest = stats->records = 0;
        stats->trained |= stats->seen >= outer->step_began;
    }
    if (stats->seen >= outer->step_began)
        return;
    stats->trained |=
        stats->seen >= steps->previous_began && stats->seen < steps->previous_backward;
    if (stats->seen < outer->began) {
        stats->steps = stats->largest_ever = 0;
    } else {
        stats->sizes[stats->steps++ % USUAL_STEPS] =
            (uint32_t)min_u64(stats->largest / SIZE_UNIT, UINT32_MAX);
        stats->largest_ever = max_u64(stats->largest_ever, stats->largest);
    }
    stats->largest = 0;
}

struct site_stats steps_catch_up(const struct steps *steps, struct site_stats stats)
{
    catch_up(steps, &stats);
    return stats;
}

/* Gives each current step the floor and peak so far. Call it before any series begins a step. */
static void flush_levels(struct steps *steps)
{
    for (size_t i = 0; steps->peak && i < SERIES_COUNT; i++)
        step_widen(&steps->series[i].current, steps->floor, steps->peak);
    steps->floor = UINT64_MAX;
    steps->peak = 0;
}

static void end_loop(struct steps *steps, size_t which)
{
    series_restart(&steps->series[which], STEPS_NONE, (struct step_levels){0});
}

static void advance(struct steps *steps, size_t which, struct step_levels next)
{
    struct series *series = &steps->series[which];
    flush_levels(steps);
    series_advance(series, next, stretch_limits[which]);
    series->runs_model |= steps->last_forward >= max_u64(series->step_began, 1);
    if (which == SERIES_OUTER) {
        steps->previous_began = series->step_began;
        steps->previous_backward = steps->last_backward;
        end_loop(steps, SERIES_INNER);
    }
    series->step_began = steps->allocations;
}

/* A loop shows only when its second step begins. The first began when `anchor` last allocated; its
 * peak is that of the step or the windows around it. */
static void find_loop(struct steps *steps, size_t which, enum series_kind kind,
                      const struct site_stats *anchor, struct step_levels next)
{
    struct series *series = &steps->series[which];
    flush_levels(steps);
    const struct series *around =
        &steps->series[which == SERIES_INNER ? SERIES_OUTER : SERIES_CLOCK];
    struct step_levels first = {anchor->time, anchor->level,
                                series_since(around, anchor->time).peak};
    series_restart(series, kind, first);
    series->anchor = anchor->stack;
    series->began = series->step_began = anchor->seen;
    advance(steps, which, next);
}

/* The first backward pass shows that the loops since the model's first run were inside one step. */
static void begin_training(struct steps *steps)
{
    struct series *outer = &steps->series[SERIES_OUTER];
    flush_levels(steps);
    struct step_levels first = outer->current;
    if (outer->kind)
        first =
            series_since(&steps->series[SERIES_CLOCK], minus_or_zero(steps->first_forward_time, 1));
    series_restart(outer, STEPS_TRAINING, first);
    outer->runs_model = steps->last_forward;
    vec_each (stats, &steps->sites)
        stats->steps = stats->largest_ever = 0;
}

static void follow_training(struct steps *steps, const struct site_stats *stats,
                            struct step_levels next)
{
    struct series *outer = &steps->series[SERIES_OUTER];
    if (outer->kind == STEPS_TRAINING && outer->count)
        advance(steps, SERIES_OUTER, next);
    else
        find_loop(steps, SERIES_OUTER, STEPS_TRAINING, stats, next);
}

/* In a loop that runs a model, a site may allocate several times for one batch. */
static void repeat(struct steps *steps, size_t which, const struct site_stats *stats,
                   struct step_levels next)
{
    const struct series *series = &steps->series[which];
    bool ran_model = steps->last_forward > series->step_began;
    if (ran_model && !series->runs_model)
        find_loop(steps, which, STEPS_LOOP, stats, next);
    else if (ran_model || !series->runs_model)
        advance(steps, which, next);
}

/* Whether the inner loop has ended, and this site belongs to one that follows it. */
static bool comes_after_inner(const struct steps *steps, const struct site_stats *stats)
{
    const struct series *inner = &steps->series[SERIES_INNER];
    uint64_t period = (inner->step_began - inner->began) / max_u64(inner->count, 1);
    return stats->seen > inner->step_began &&
           (steps->allocations - inner->step_began > STALE_PERIODS * period ||
            (!inner->runs_model && steps->last_forward > stats->seen));
}

/* A loop that follows the outer one looks nested in that one's last step, until it is longer. */
static void promote_inner(struct steps *steps, const struct site_stats *stats)
{
    struct series *outer = &steps->series[SERIES_OUTER], *inner = outer + SERIES_INNER;
    if (outer->kind != STEPS_LOOP || stats->steps ||
        inner->step_began - inner->began <= outer->step_began - outer->began)
        return;
    struct series finished = *outer;
    *outer = *inner;
    *inner = finished;
    end_loop(steps, SERIES_INNER);
}

static void follow_loops(struct steps *steps, const struct site_stats *stats,
                         struct step_levels next)
{
    const struct series *outer = &steps->series[SERIES_OUTER], *inner = outer + SERIES_INNER;
    if (outer->kind == STEPS_LOOP && stats->stack == outer->anchor) {
        repeat(steps, SERIES_OUTER, stats, next);
    } else if (outer->kind <= STEPS_LOOP && (!outer->kind || stats->seen < outer->began)) {
        find_loop(steps, SERIES_OUTER, STEPS_LOOP, stats, next);
    } else if (stats->stack == inner->anchor) {
        repeat(steps, SERIES_INNER, stats, next);
        promote_inner(steps, stats);
    } else if (stats->seen >= outer->step_began &&
               (!inner->kind || stats->seen < inner->began || comes_after_inner(steps, stats))) {
        find_loop(steps, SERIES_INNER, STEPS_LOOP, stats, next);
    }
}

static void look_for_step(struct steps *steps, const struct site_stats *stats,
                          struct step_levels next)
{
    const struct series *outer = &steps->series[SERIES_OUTER];
    bool is_forward = stats->phase == PHASE_FORWARD;
    /* The loops before a model's first run were those that set it up. */
    if (is_forward && !steps->last_forward && outer->kind <= STEPS_LOOP) {
        flush_levels(steps);
        series_restart(&steps->series[SERIES_OUTER], STEPS_NONE, next);
        end_loop(steps, SERIES_INNER);
    }
    if (stats->phase == PHASE_BACKWARD && outer->kind <= STEPS_LOOP)
        begin_training(steps);
    if (!stats->seen || (stats->phase != PHASE_PLAIN && !is_forward))
        return;
    if (stats->seen < steps->last_backward && outer->kind != STEPS_MARKED &&
        (stats->seen >= outer->step_began || outer->kind != STEPS_TRAINING || !outer->count))
        follow_training(steps, stats, next);
    /* A loop that frees nothing builds something, and has no steps. */
    else if (!is_forward && steps->last_drop > stats->seen && steps->allocations > stats->seen + 1)
        follow_loops(steps, stats, next);
}

static void follow_clock(struct steps *steps, struct step_levels next)
{
    struct series *clock = &steps->series[SERIES_CLOCK];
    if (clock->kind)
        advance(steps, SERIES_CLOCK, next);
    else
        series_restart(clock, STEPS_TIME, next);
    steps->window_end = next.start + WINDOW_MICROSECONDS;
}

static struct site_stats *add_new_site(struct steps *steps, const struct catalog *catalog,
                                       struct allocation allocation)
{
    struct meaning meaning = stack_meaning(catalog, allocation.stack);
    struct site_stats *stats = steps_add_site(steps, allocation.stack);
    if (stats)
        stats->phase = (uint8_t)meaning.phase;
    steps->traits |= meaning.traits;
    if (meaning.phase == PHASE_OPTIMIZER && !steps->first_optimizer_time)
        steps->first_optimizer_time = allocation.time + 1;
    if (meaning.phase == PHASE_FORWARD && !steps->first_forward_time)
        steps->first_forward_time = allocation.time + 1;
    return stats;
}

static void update_stats(struct steps *steps, struct site_stats *stats, uint64_t size,
                         struct step_levels moment)
{
    for (struct series *loop = steps->series; loop <= &steps->series[SERIES_INNER]; loop++)
        loop->repeats |= stats->seen > loop->began && stats->seen < loop->step_began;
    catch_up(steps, stats);
    /* One line may move a batch's several tensors, and the step begins with the first. */
    if (stats->seen <= max_u64(steps->last_forward, steps->last_backward) ||
        steps->allocations - stats->seen > BATCH_ALLOCATIONS) {
        stats->time = moment.start;
        stats->level = moment.floor;
    }
    stats->seen = steps->allocations;
    stats->largest = max_u64(stats->largest, size);
    stats->records += size > stats->highest;
    stats->highest = max_u64(stats->highest, size);
    if (stats->phase == PHASE_FORWARD)
        steps->last_forward = steps->allocations;
    else if (stats->phase == PHASE_BACKWARD)
        steps->last_backward = steps->allocations;
}

static inline void follow_updates(struct steps *steps, enum phase phase, uint32_t thread)
{
    if (phase == PHASE_BACKWARD) {
        steps->updates.backward_pass = steps->series[SERIES_OUTER].count + 1;
        steps->updates.backward_thread = thread;
    } else if (phase == PHASE_OPTIMIZER) {
        updates_see(&steps->updates);
    }
}

NOINLINE static void widen_shapes(struct steps *steps, const struct catalog *catalog,
                                  struct site_stats *stats, uint32_t label)
{
    struct shape shape = shape_of(catalog, label);
    shape_merge(steps_shapes(steps, stats), &shape);
    stats->label = label;
}

enum phase steps_see(struct steps *steps, const struct catalog *catalog,
                     const struct allocation *allocation)
{
    /* Memory is lowest just before some allocation, so frees need no watching. */
    uint64_t before = allocation->level - min_u64(allocation->size, allocation->level);
    struct step_levels next = {allocation->time, before, allocation->level};
    steps->allocations++;
    steps->last_drop = before < steps->level ? steps->allocations : steps->last_drop;
    steps->level = allocation->level;
    if (steps->allocations == 1 && !steps->series[SERIES_OUTER].kind)
        steps->series[SERIES_OUTER].current = next;
    if (allocation->time >= steps->window_end)
        follow_clock(steps, next);

    struct site_stats *stats = site_by_hint(steps, allocation->stack);
    if (!stats && allocation->stack && steps->sites.count < MAX_STEP_SITES)
        stats = add_new_site(steps, catalog, *allocation);
    if (stats) {
        look_for_step(steps, stats, next);
        update_stats(steps, stats, allocation->size, next);
        follow_updates(steps, stats->phase, allocation->thread);
        if (allocation->label != stats->label && allocation->label)
            widen_shapes(steps, catalog, stats, allocation->label);
    }
    steps->floor = min_u64(steps->floor, before);
    steps->peak = max_u64(steps->peak, allocation->level);
    return stats ? stats->phase : PHASE_PLAIN;
}

/* Without the allocator's own frames, which differ between a failure and a success. */
static struct stack above_allocator(const struct catalog *catalog, uint32_t id)
{
    struct stack stack =
        catalog_stack(catalog, id) ? *catalog_stack(catalog, id) : (struct stack){0};
    for (; stack.native_count; stack.links++, stack.native_count--, stack.count--) {
        const struct frame *frame = stack_frame(catalog, &stack, 0);
        if (!frame || !is_allocator_library(frame->file))
            break;
    }
    return stack;
}

uint32_t steps_usual_stack(const struct steps *steps, const struct catalog *catalog, uint32_t id)
{
    struct stack failed = above_allocator(catalog, id);
    vec_each (stats, &steps->sites) {
        if (!failed.count || !catalog_same_python(catalog, stats->stack, id))
            continue;
        struct stack other = above_allocator(catalog, stats->stack);
        if (other.links && other.count == failed.count && other.caller == failed.caller &&
            memcmp(other.links, failed.links, failed.count * sizeof *failed.links) == 0)
            return stats->stack;
    }
    return id;
}

void steps_mark(struct steps *steps, uint64_t count, uint64_t time, uint64_t level)
{
    struct series *outer = &steps->series[SERIES_OUTER];
    struct step_levels next = {time, level, level};
    for (uint64_t i = 0; i < min_u64(count, MOST_MARKS_AT_ONCE); i++) {
        if (outer->kind == STEPS_MARKED) {
            advance(steps, SERIES_OUTER, next);
        } else {
            flush_levels(steps);
            series_restart(outer, STEPS_MARKED, next);
            end_loop(steps, SERIES_INNER);
            outer->began = steps->allocations + 1;
        }
        outer->step_began = steps->allocations + 1;
    }
}

/* One line may use an operator twice, with a model's call between. */
static bool is_doubtful(const struct steps *steps, const struct series *loop)
{
    bool goes_on = loop->repeats || steps->allocations == loop->step_began;
    return loop->kind == STEPS_LOOP && loop->count < FEWEST_PASSES &&
           !(loop->runs_model && goes_on);
}

void steps_copy(struct series copies[SERIES_COUNT], const struct steps *steps)
{
    for (size_t i = 0; i < SERIES_COUNT; i++) {
        series_copy(&copies[i], &steps->series[i]);
        if (steps->peak)
            step_widen(&copies[i].current, steps->floor, steps->peak);
        if (is_doubtful(steps, &copies[i]))
            series_restart(&copies[i], STEPS_NONE, (struct step_levels){0});
    }
}

void steps_free(struct steps *steps)
{
    for (size_t i = 0; i < SERIES_COUNT; i++)
        vec_free(&steps->series[i].stretches);
    vec_free(&steps->sites);
    vec_free(&steps->shapes);
    hash_clear(&steps->positions);
    *steps = (struct steps){0};
}
