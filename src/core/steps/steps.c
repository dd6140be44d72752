#include "core/steps/steps.h"

enum { WINDOW_MICROSECONDS = 1000000, STALE_PERIODS = 4, MOST_MARKS_AT_ONCE = 64 };

enum { FEWEST_PASSES = 3, BATCH_ALLOCATIONS = 4 };

static const size_t stretch_limits[CADENCES] = {512, FEW_STRETCHES, FEW_STRETCHES};

static uint64_t habit_key(uint32_t stack)
{
    return __builtin_bswap64(stack * 0x9e3779b97f4a7c15);
}

struct habit *steps_habit(const struct steps *steps, uint32_t stack)
{
    uint64_t position = hash_get(&steps->positions, habit_key(stack));
    return position ? &steps->habits.items[position - 1] : NULL;
}

struct habit *steps_add_habit(struct steps *steps, uint32_t stack)
{
    if (steps->habits.count == MAX_HABITS)
        return NULL;
    struct habit *habit = vec_push(&steps->habits);
    *habit = (struct habit){.stack = stack};
    hash_put(&steps->positions, habit_key(stack), steps->habits.count);
    return habit;
}

static void catch_up(const struct steps *steps, struct habit *habit)
{
    const struct cadence *outer = &steps->cadences[CADENCE_OUTER];
    if (habit->seen < steps->last_backward) {
        habit->highest = habit->records = 0;
        habit->trained |= habit->seen >= outer->step_began;
    }
    if (habit->seen >= outer->step_began)
        return;
    habit->trained |=
        habit->seen >= steps->previous_began && habit->seen < steps->previous_backward;
    if (habit->seen < outer->began) {
        habit->steps = habit->largest_ever = 0;
    } else {
        habit->sizes[habit->steps++ % USUAL_STEPS] =
            (uint32_t)min_u64(habit->largest / SIZE_UNIT, UINT32_MAX);
        habit->largest_ever = max_u64(habit->largest_ever, habit->largest);
    }
    habit->largest = 0;
}

struct habit steps_catch_up(const struct steps *steps, struct habit habit)
{
    catch_up(steps, &habit);
    return habit;
}

/* Call it before any cadence begins a step. */
static void settle(struct steps *steps)
{
    for (size_t i = 0; steps->peak && i < CADENCES; i++)
        step_widen(&steps->cadences[i].current, steps->floor, steps->peak);
    steps->floor = UINT64_MAX;
    steps->peak = 0;
}

static void end_loop(struct steps *steps, size_t which)
{
    cadence_restart(&steps->cadences[which], CADENCE_NONE, (struct step_levels){0});
}

static void advance(struct steps *steps, size_t which, struct step_levels next)
{
    struct cadence *cadence = &steps->cadences[which];
    settle(steps);
    cadence_advance(cadence, next, stretch_limits[which]);
    cadence->runs_model |= steps->last_forward >= max_u64(cadence->step_began, 1);
    if (which == CADENCE_OUTER) {
        steps->previous_began = cadence->step_began;
        steps->previous_backward = steps->last_backward;
        end_loop(steps, CADENCE_INNER);
    }
    cadence->step_began = steps->allocations;
}

/* A loop shows only when its second step begins. The first began when `anchor` last allocated; its
 * peak is that of the step or the windows around it. */
static void find_loop(struct steps *steps, size_t which, enum cadence_kind kind,
                      const struct habit *anchor, struct step_levels next)
{
    struct cadence *cadence = &steps->cadences[which];
    settle(steps);
    const struct cadence *around =
        &steps->cadences[which == CADENCE_INNER ? CADENCE_OUTER : CADENCE_CLOCK];
    struct step_levels first = {anchor->time, anchor->level,
                                cadence_since(around, anchor->time).peak};
    cadence_restart(cadence, kind, first);
    cadence->anchor = anchor->stack;
    cadence->began = cadence->step_began = anchor->seen;
    advance(steps, which, next);
}

/* The first backward pass shows that the loops since the model's first run were inside one step. */
static void begin_training(struct steps *steps)
{
    struct cadence *outer = &steps->cadences[CADENCE_OUTER];
    settle(steps);
    struct step_levels first = outer->current;
    if (outer->kind)
        first = cadence_since(&steps->cadences[CADENCE_CLOCK],
                              minus_or_zero(steps->first_forward_time, 1));
    cadence_restart(outer, CADENCE_TRAINING, first);
    outer->runs_model = steps->last_forward;
    vec_each (habit, &steps->habits)
        habit->steps = habit->largest_ever = 0;
}

static void follow_training(struct steps *steps, const struct habit *habit, struct step_levels next)
{
    struct cadence *outer = &steps->cadences[CADENCE_OUTER];
    if (outer->kind == CADENCE_TRAINING && outer->count)
        advance(steps, CADENCE_OUTER, next);
    else
        find_loop(steps, CADENCE_OUTER, CADENCE_TRAINING, habit, next);
}

/* In a loop that runs a model, a site may allocate several times for one batch. */
static void repeat(struct steps *steps, size_t which, const struct habit *habit,
                   struct step_levels next)
{
    const struct cadence *cadence = &steps->cadences[which];
    bool ran_model = steps->last_forward > cadence->step_began;
    if (ran_model && !cadence->runs_model)
        find_loop(steps, which, CADENCE_LOOP, habit, next);
    else if (ran_model || !cadence->runs_model)
        advance(steps, which, next);
}

/* Whether the inner loop has ended, and `habit` belongs to one that follows it. */
static bool succeeds_inner(const struct steps *steps, const struct habit *habit)
{
    const struct cadence *inner = &steps->cadences[CADENCE_INNER];
    uint64_t period = (inner->step_began - inner->began) / max_u64(inner->count, 1);
    return habit->seen > inner->step_began &&
           (steps->allocations - inner->step_began > STALE_PERIODS * period ||
            (!inner->runs_model && steps->last_forward > habit->seen));
}

/* A loop that comes after the outer one looks nested in that one's last step, until it is longer.
 */
static void promote_inner(struct steps *steps, const struct habit *habit)
{
    struct cadence *outer = &steps->cadences[CADENCE_OUTER], *inner = outer + CADENCE_INNER;
    if (outer->kind != CADENCE_LOOP || habit->steps ||
        inner->step_began - inner->began <= outer->step_began - outer->began)
        return;
    struct cadence finished = *outer;
    *outer = *inner;
    *inner = finished;
    end_loop(steps, CADENCE_INNER);
}

static void follow_loops(struct steps *steps, const struct habit *habit, struct step_levels next)
{
    const struct cadence *outer = &steps->cadences[CADENCE_OUTER], *inner = outer + CADENCE_INNER;
    if (outer->kind == CADENCE_LOOP && habit->stack == outer->anchor) {
        repeat(steps, CADENCE_OUTER, habit, next);
    } else if (outer->kind <= CADENCE_LOOP && (!outer->kind || habit->seen < outer->began)) {
        find_loop(steps, CADENCE_OUTER, CADENCE_LOOP, habit, next);
    } else if (habit->stack == inner->anchor) {
        repeat(steps, CADENCE_INNER, habit, next);
        promote_inner(steps, habit);
    } else if (habit->seen >= outer->step_began &&
               (!inner->kind || habit->seen < inner->began || succeeds_inner(steps, habit))) {
        find_loop(steps, CADENCE_INNER, CADENCE_LOOP, habit, next);
    }
}

static void look_for_step(struct steps *steps, const struct habit *habit, struct step_levels next)
{
    const struct cadence *outer = &steps->cadences[CADENCE_OUTER];
    bool is_forward = habit->phase == PHASE_FORWARD;
    /* The loops before a model's first run were those that set it up. */
    if (is_forward && !steps->last_forward && outer->kind <= CADENCE_LOOP) {
        settle(steps);
        cadence_restart(&steps->cadences[CADENCE_OUTER], CADENCE_NONE, next);
        end_loop(steps, CADENCE_INNER);
    }
    if (habit->phase == PHASE_BACKWARD && outer->kind <= CADENCE_LOOP)
        begin_training(steps);
    if (!habit->seen || (habit->phase != PHASE_PLAIN && !is_forward))
        return;
    if (habit->seen < steps->last_backward && outer->kind != CADENCE_MARKED &&
        (habit->seen >= outer->step_began || outer->kind != CADENCE_TRAINING || !outer->count))
        follow_training(steps, habit, next);
    /* A loop that frees nothing builds something, and has no steps. */
    else if (!is_forward && steps->last_drop > habit->seen && steps->allocations > habit->seen + 1)
        follow_loops(steps, habit, next);
}

static void follow_clock(struct steps *steps, struct step_levels next)
{
    struct cadence *clock = &steps->cadences[CADENCE_CLOCK];
    if (clock->kind)
        advance(steps, CADENCE_CLOCK, next);
    else
        cadence_restart(clock, CADENCE_TIME, next);
    steps->window_end = next.start + WINDOW_MICROSECONDS;
}

static struct habit *meet(struct steps *steps, const struct catalog *catalog,
                          struct allocation allocation)
{
    struct meaning meaning = stack_meaning(catalog, allocation.stack);
    struct habit *habit = steps_add_habit(steps, allocation.stack);
    if (habit)
        habit->phase = (uint8_t)meaning.phase;
    steps->traits |= meaning.traits;
    if (meaning.phase == PHASE_OPTIMIZER && !steps->first_optimizer_time)
        steps->first_optimizer_time = allocation.time + 1;
    if (meaning.phase == PHASE_FORWARD && !steps->first_forward_time)
        steps->first_forward_time = allocation.time + 1;
    return habit;
}

static void learn(struct steps *steps, struct habit *habit, uint64_t size,
                  struct step_levels moment)
{
    for (struct cadence *loop = steps->cadences; loop <= &steps->cadences[CADENCE_INNER]; loop++)
        loop->repeats |= habit->seen > loop->began && habit->seen < loop->step_began;
    catch_up(steps, habit);
    /* One line may move a batch's several tensors, and the step begins with the first. */
    if (habit->seen <= max_u64(steps->last_forward, steps->last_backward) ||
        steps->allocations - habit->seen > BATCH_ALLOCATIONS) {
        habit->time = moment.start;
        habit->level = moment.floor;
    }
    habit->seen = steps->allocations;
    habit->largest = max_u64(habit->largest, size);
    habit->records += size > habit->highest;
    habit->highest = max_u64(habit->highest, size);
    if (habit->phase == PHASE_FORWARD)
        steps->last_forward = steps->allocations;
    else if (habit->phase == PHASE_BACKWARD)
        steps->last_backward = steps->allocations;
}

void steps_see(struct steps *steps, const struct catalog *catalog,
               const struct allocation *allocation)
{
    /* Memory is lowest just before some allocation, so frees need no watching. */
    uint64_t before = allocation->level - min_u64(allocation->size, allocation->level);
    struct step_levels next = {allocation->time, before, allocation->level};
    steps->allocations++;
    steps->last_drop = before < steps->level ? steps->allocations : steps->last_drop;
    steps->level = allocation->level;
    if (steps->allocations == 1 && !steps->cadences[CADENCE_OUTER].kind)
        steps->cadences[CADENCE_OUTER].current = next;
    if (allocation->time >= steps->window_end)
        follow_clock(steps, next);

    struct habit *habit = steps_habit(steps, allocation->stack);
    if (!habit && allocation->stack && steps->habits.count < MAX_HABITS)
        habit = meet(steps, catalog, *allocation);
    if (habit) {
        look_for_step(steps, habit, next);
        learn(steps, habit, allocation->size, next);
    }
    steps->floor = min_u64(steps->floor, before);
    steps->peak = max_u64(steps->peak, allocation->level);
}

/* Without the allocator's own frames, which differ between a failure and a success. */
static struct stack above_allocator(const struct catalog *catalog, uint32_t id)
{
    struct stack stack =
        catalog_stack(catalog, id) ? *catalog_stack(catalog, id) : (struct stack){0};
    for (; stack.native_count; stack.links++, stack.native_count--, stack.count--) {
        const struct frame *frame = catalog_frame(catalog, stack.links[0] / 2);
        if (!frame || !starts_with(path_leaf(frame->file), "libc10_cuda"))
            break;
    }
    return stack;
}

uint32_t steps_usual_stack(const struct steps *steps, const struct catalog *catalog, uint32_t id)
{
    struct stack failed = above_allocator(catalog, id);
    vec_each (habit, &steps->habits) {
        if (!failed.count || !catalog_same_python(catalog, habit->stack, id))
            continue;
        struct stack other = above_allocator(catalog, habit->stack);
        if (other.links && other.count == failed.count && other.caller == failed.caller &&
            memcmp(other.links, failed.links, failed.count * sizeof *failed.links) == 0)
            return habit->stack;
    }
    return id;
}

void steps_mark(struct steps *steps, uint64_t count, uint64_t time, uint64_t level)
{
    struct cadence *outer = &steps->cadences[CADENCE_OUTER];
    struct step_levels next = {time, level, level};
    for (uint64_t i = 0; i < min_u64(count, MOST_MARKS_AT_ONCE); i++) {
        if (outer->kind == CADENCE_MARKED) {
            advance(steps, CADENCE_OUTER, next);
        } else {
            settle(steps);
            cadence_restart(outer, CADENCE_MARKED, next);
            end_loop(steps, CADENCE_INNER);
            outer->began = steps->allocations + 1;
        }
        outer->step_began = steps->allocations + 1;
    }
}

/* One line may use an operator twice, with a model's call between. */
static bool is_doubtful(const struct steps *steps, const struct cadence *loop)
{
    bool goes_on = loop->repeats || steps->allocations == loop->step_began;
    return loop->kind == CADENCE_LOOP && loop->count < FEWEST_PASSES &&
           !(loop->runs_model && goes_on);
}

void steps_copy(struct cadence copies[CADENCES], const struct steps *steps)
{
    for (size_t i = 0; i < CADENCES; i++) {
        cadence_copy(&copies[i], &steps->cadences[i]);
        if (steps->peak)
            step_widen(&copies[i].current, steps->floor, steps->peak);
        if (is_doubtful(steps, &copies[i]))
            cadence_restart(&copies[i], CADENCE_NONE, (struct step_levels){0});
    }
}

void steps_free(struct steps *steps)
{
    for (size_t i = 0; i < CADENCES; i++)
        vec_free(&steps->cadences[i].stretches);
    vec_free(&steps->habits);
    hash_clear(&steps->positions);
    *steps = (struct steps){0};
}
