#include "core/model/evidence.h"

/* From the start of a step to an earlier failure in it. */
struct attempt_span {
    uint64_t began, failed;
};

/* The evidence while it is being collected. */
struct collector {
    const struct steps *steps;
    struct evidence *evidence;
    struct hash_table positions; /* of the studies, by stack */
    uint64_t now[SERIES_COUNT];  /* the moment's step */
    VEC(struct attempt_span) attempts;
};

/* What is summed for a site on the way. */
struct site_sums {
    uint64_t first_step[SERIES_COUNT], born_in[SERIES_COUNT]; /* a bit for each slice */
};

static enum phase phase_of(const struct steps *steps, uint32_t stack)
{
    const struct site_stats *stats = steps_site(steps, stack);
    return stats ? stats->phase : PHASE_PLAIN;
}

static uint64_t median_size(const struct site_stats *stats)
{
    uint64_t sizes[USUAL_STEPS];
    size_t count = min_u64(stats->steps, USUAL_STEPS);
    for (size_t i = 0; i < count; i++)
        sizes[i] = (uint64_t)stats->sizes[i] * SIZE_UNIT;
    return median_of(sizes, count);
}

static struct site_study begin_study(const struct catalog *catalog, const struct steps *steps,
                                     struct site site, uint64_t time)
{
    const struct site_stats *known = steps_site(steps, site.stack);
    struct site_stats stats =
        known ? steps_catch_up(steps, *known)
              : (struct site_stats){.phase = stack_meaning(catalog, site.stack).phase};
    bool is_optimizer = stats.phase == PHASE_OPTIMIZER;
    return (struct site_study){
        .site = site,
        .phase = is_blas_workspace(catalog, site.stack) ? PHASE_WORKSPACE : stats.phase,
        .use = !is_optimizer                                                   ? USE_OTHER
               : makes_optimizer_temporaries(catalog, steps, site.stack, time) ? USE_TEMPORARIES
                                                                               : USE_OPTIMIZER,
        .trained = stats.trained,
        .usual_steps = stats.steps,
        .usual_size = median_size(&stats),
        .largest_ever = stats.largest_ever,
        .largest_now = stats.largest,
        .records = stats.records,
        .collected = stats.collected};
}

static const struct block *newest_of(const block_list *blocks)
{
    const struct block *newest = NULL;
    vec_each (block, blocks)
        newest = !newest || block->born > newest->born ? block : newest;
    return newest;
}

static void count_survival(struct survival *survival, uint64_t *born_in, uint64_t first,
                           uint64_t step, uint64_t now, uint64_t size)
{
    if (step >= now) {
        survival->this_step += size;
    } else if (step) {
        *(step + 1 == now ? &survival->previous_step : &survival->earlier) += size;
        first = min_u64(max_u64(first, 1), step);
        survival->slices = min_u64(now - first, SURVIVAL_SLICES);
        double part = (double)(step - first) / (double)(now - first);
        *born_in |= (uint64_t)1 << (unsigned)(part * (double)survival->slices + 1e-9);
        survival->generations = (uint64_t)__builtin_popcountll(*born_in);
    }
}

static void keep_if_large(struct evidence *evidence, const struct block *block)
{
    size_t at = evidence->giants.count;
    if (block->flags & BLOCK_FOLDED ||
        (at == GIANTS_KEPT && block->size <= evidence->giants.items[--at].size))
        return;
    (void)vec_reach(&evidence->giants, at);
    for (; at && evidence->giants.items[at - 1].size < block->size; at--)
        evidence->giants.items[at] = evidence->giants.items[at - 1];
    evidence->giants.items[at] = (struct giant){block->size, block->born, block->stack};
}

static bool is_from_failed_attempt(const struct collector *collector, const struct block *block)
{
    vec_each (attempt, &collector->attempts)
        if (block->born >= attempt->began && block->born <= attempt->failed)
            return true;
    return false;
}

static void study_block(struct collector *collector, struct site_sums *sums,
                        const struct block *block, bool is_weight_sized)
{
    struct evidence *evidence = collector->evidence;
    uint64_t steps[SERIES_COUNT],
        position = hash_get(&collector->positions, hash_step(0, block->stack));
    struct site_study *study = position ? &evidence->sites.items[position - 1] : NULL;
    for (size_t i = 0; i < SERIES_COUNT; i++)
        steps[i] = series_locate(&evidence->series[i], block->born);
    keep_if_large(evidence, block);
    if (!study)
        return;
    struct site_sums *own = &sums[position - 1];
    for (size_t i = 0; i < SERIES_COUNT; i++)
        count_survival(&study->survival[i], &own->born_in[i], own->first_step[i], steps[i],
                       collector->now[i], block->size);
    if (is_from_failed_attempt(collector, block))
        study->from_failed_attempt += block->size;
    if (study->phase != PHASE_SETUP && is_weight_sized)
        study->weight_sized += block->size;
}

static void study_blocks(struct collector *collector, const struct model *model,
                         const struct profile *profile, const block_list *blocks,
                         const struct block_use *uses)
{
    struct evidence *evidence = collector->evidence;
    size_t count = min_u64(profile->sites.count, SITES_STUDIED);
    AUTO_FREE struct site_sums *sums = memory_zeroed((count + 1) * sizeof *sums);
    for (size_t i = 0; i < count; i++) {
        const struct site *site = &profile->sites.items[i];
        *vec_push(&evidence->sites) =
            begin_study(model->catalog, collector->steps, *site, profile->time);
        hash_put(&collector->positions, hash_step(0, site->stack), i + 1);
        for (size_t which = 0; which < SERIES_COUNT; which++)
            sums[i].first_step[which] = series_locate(&evidence->series[which], site->oldest);
    }
    vec_each (block, blocks)
        if (block->role != ROLE_PENDING)
            study_block(collector, sums, block, uses[block - blocks->items].is_weight_sized);
}

static uint32_t holder_of_block(const struct block *block)
{
    return block->role == ROLE_TENSOR && !(block->flags & BLOCK_FOLDED) ? (uint32_t)block->holder
                                                                        : 0;
}

static void list_sets(struct evidence *evidence, const struct catalog *catalog,
                      const struct profile *profile, const block_list *blocks,
                      const struct block_use *uses)
{
    bool has_holders = walk_has_run(evidence->walk);
    uint64_t missing = profile->totals.allocated;
    vec_each (block, blocks) {
        if (block->role == ROLE_PENDING)
            continue;
        bool is_folded = block->flags & BLOCK_FOLDED;
        uint32_t holder = holder_of_block(block);
        enum kind kind = uses[block - blocks->items].kind;
        *vec_push(&evidence->sets) =
            (struct tensor_set){block->stack,
                                block->label,
                                block->module,
                                !has_holders ? 0
                                : holder     ? holder
                                             : HOLDER_NOT_FOUND,
                                holder ? kind_by_holder(catalog, kind, holder, has_holders) : kind,
                                block->size,
                                is_folded ? block->count : 1};
        missing = minus_or_zero(missing, block->size);
    }
    *vec_push(&evidence->sets) = (struct tensor_set){
        .holder = has_holders ? HOLDER_NOT_FOUND : 0, .kind = KIND_OTHER, .bytes = missing};
    sets_normalize(&evidence->sets, SETS_KEPT);
    /* A failure keeps these for good, and there was room for one a block. */
    AUTO_FREE tensor_set_list all = evidence->sets;
    evidence->sets = (tensor_set_list){0};
    vec_each (set, &all)
        *vec_push(&evidence->sets) = *set;
}

uint64_t evidence_bytes_of(const struct evidence *evidence, enum kind kind)
{
    uint64_t bytes = 0;
    vec_each (set, &evidence->sets)
        bytes += set->kind == kind ? set->bytes : 0;
    return bytes;
}

void evidence_sum_uses(struct evidence *evidence)
{
    CLEANUP(hash_clear) struct hash_table positions = {0};
    AUTO_FREE uint64_t(*sums)[USES] = memory_zeroed((evidence->sites.count + 1) * sizeof *sums);
    for (size_t i = 0; i < evidence->sites.count; i++)
        hash_put(&positions, hash_step(0, evidence->sites.items[i].site.stack), i + 1);
    memset(evidence->uses, 0, sizeof evidence->uses);
    vec_each (set, &evidence->sets) {
        enum use use = kind_rows[set->kind].use;
        evidence->uses[use] += set->bytes;
        sums[hash_get(&positions, hash_step(0, set->stack))][use] += set->bytes;
    }
    for (size_t i = 0; i < evidence->sites.count; i++)
        evidence->sites.items[i].use = largest_use(sums[i + 1]);
}

/* One stack may serve layers of several widths, which is no change from step to step. */
static bool changes_between_steps(const struct site_stats *stats)
{
    for (size_t i = 1; i < min_u64(stats->steps, USUAL_STEPS); i++)
        if (stats->sizes[i] != stats->sizes[0])
            return true;
    return stats->steps &&
           max_u64(stats->largest, stats->largest_ever) / SIZE_UNIT > stats->sizes[0];
}

static void keep_if_varying(struct evidence *evidence, const struct steps *steps, uint32_t stack,
                            uint64_t request)
{
    const struct site_stats *known = steps_site(steps, stack);
    if (!known || !known->shapes || evidence->varying.count == VARYING_KEPT)
        return;
    struct site_stats stats = steps_catch_up(steps, *known);
    const struct shape *shapes = &steps->shapes.items[known->shapes - 1];
    stats.largest = max_u64(stats.largest, request);
    if (shape_varies(shapes) && changes_between_steps(&stats))
        *vec_push(&evidence->varying) = (struct varying_site){stack, *shapes};
}

/* A walk tells of the present until the next tensor is made. */
static enum walk_state walk_at(const struct model *model, const struct block *newest)
{
    return newest && newest->born <= model->walk.time ? model->walk.state : WALK_NONE;
}

static bool is_in_backward(const struct steps *steps, const struct block *newest,
                           const struct site_study *failed)
{
    return failed ? failed->phase == PHASE_BACKWARD
                  : newest && phase_of(steps, newest->stack) == PHASE_BACKWARD;
}

uint8_t *evidence_kinds(const struct model *model, struct use_moment moment,
                        const block_list *blocks, const struct block *newest,
                        const struct failure *failure, bool is_now)
{
    moment.in_backward =
        is_in_backward(moment.steps, newest, failure ? &failure->evidence->failed : NULL);
    AUTO_FREE struct block_use *uses = uses_infer(&moment, blocks);
    bool has_holders = is_now && !failure && walk_has_run(walk_at(model, newest));
    uint8_t *kinds = memory_zeroed(blocks->count + 1);
    for (size_t i = 0; i < blocks->count; i++) {
        uint32_t holder = holder_of_block(&blocks->items[i]);
        kinds[i] = holder ? kind_by_holder(model->catalog, uses[i].kind, holder, has_holders)
                          : uses[i].kind;
    }
    return kinds;
}

static void study_tensors(struct collector *collector, const struct model *model,
                          const struct profile *profile, const block_list *blocks,
                          const struct failure *failure, bool is_now)
{
    struct evidence *evidence = collector->evidence;
    const struct block *newest = newest_of(blocks);
    struct use_moment moment = use_moment_at(model->catalog, collector->steps,
                                             &evidence->series[SERIES_OUTER], profile->time);
    moment.in_backward =
        is_in_backward(collector->steps, newest, failure ? &evidence->failed : NULL);
    evidence->working_since = moment.working_since;
    AUTO_FREE struct block_use *uses = uses_infer(&moment, blocks);
    evidence->walk =
        is_now && !failure && profile->has_tensors ? walk_at(model, newest) : WALK_NONE;
    study_blocks(collector, model, profile, blocks, uses);
    list_sets(evidence, model->catalog, profile, blocks, uses);
    evidence_sum_uses(evidence);
    if (failure)
        keep_if_varying(evidence, collector->steps, evidence->failed.site.stack,
                        failure->requested);
    vec_each (study, &evidence->sites)
        if (!failure || study->site.stack != evidence->failed.site.stack)
            keep_if_varying(evidence, collector->steps, study->site.stack, 0);
}

static void take_failure(struct collector *collector, const struct model *model,
                         const struct failure *failure)
{
    struct evidence *evidence = collector->evidence;
    const struct series *outer = &evidence->series[SERIES_OUTER];
    struct site site = {.stack =
                            steps_usual_stack(collector->steps, model->catalog, failure->stack)};
    evidence->failed = begin_study(model->catalog, collector->steps, site, failure->profile.time);
    evidence->in_capture = model->captures;
    evidence->other_call = other_call_of(model->catalog, collector->steps, failure);
    vec_each (peer, &model->peers)
        *vec_push(&evidence->peers) = *peer;
    vec_each (point, &model->failure_points) {
        uint64_t step = series_locate(outer, point->sample.time);
        if (point->device == failure->profile.device && collector->attempts.count < POINTS_KEPT)
            *vec_push(&collector->attempts) = (struct attempt_span){
                step ? series_step(outer, step).start : 0, point->sample.time};
    }
}

struct evidence *evidence_take(const struct model *model, const struct profile *profile,
                               const struct watermark *watermark, const struct failure *failure)
{
    const struct device *device = model->devices[profile->device];
    const struct steps *steps = &device->steps;
    if (model->lacks_steps)
        return NULL;
    struct evidence *evidence = memory_zeroed(sizeof *evidence);
    struct collector collector = {.steps = steps, .evidence = evidence};
    steps_copy(evidence->series, steps);
    for (size_t i = 0; i < SERIES_COUNT; i++)
        collector.now[i] = series_locate(&evidence->series[i], profile->time);
    evidence->traits = steps->traits;
    evidence->saw_backward = steps->last_backward;
    evidence->first_optimizer_time = steps->first_optimizer_time;
    evidence->updates = steps->updates;
    evidence->has_updates = !steps->last_backward || steps->updates.backward_pass;
    evidence->pressure = device->pressure;
    if (failure)
        take_failure(&collector, model, failure);

    CLEANUP(layout_free) struct layout layout = {0};
    layout_gather(&layout, model, device, watermark);
    const block_list *blocks = device->has_tensors ? &layout.tensors : &layout.direct;
    study_tensors(&collector, model, profile, blocks, failure, !watermark);
    if (failure && profile->largest_hole != UNKNOWN)
        evidence_study_cache(evidence, model, &layout, failure->requested);
    /* Every checkpoint repeats a failure, beside the whole run's steps. */
    if (failure)
        series_thin(&evidence->series[SERIES_OUTER], FEW_STRETCHES);
    hash_clear(&collector.positions);
    vec_free(&collector.attempts);
    return evidence;
}

struct training_position evidence_position(const struct evidence *evidence, uint64_t number)
{
    if (evidence->series[SERIES_OUTER].kind != STEPS_TRAINING || !evidence->has_updates)
        return (struct training_position){number, 0};
    return updates_locate(&evidence->updates, number);
}

const char *evidence_pass_name(const struct evidence *evidence, bool is_plural)
{
    struct training_position last =
        evidence_position(evidence, evidence->series[SERIES_OUTER].count + 1);
    if (!last.step)
        return is_plural ? "backward passes" : "backward pass";
    if (last.micro_batch)
        return is_plural ? "micro-batches" : "micro-batch";
    return is_plural ? "steps" : "step";
}

void evidence_free(struct evidence *evidence)
{
    if (!evidence)
        return;
    for (size_t i = 0; i < SERIES_COUNT; i++)
        vec_free(&evidence->series[i].stretches);
    vec_free(&evidence->sites);
    vec_free(&evidence->sets);
    vec_free(&evidence->varying);
    vec_free(&evidence->giants);
    vec_free(&evidence->peers);
    vec_free(&evidence->captured_sites);
    vec_free(&evidence->pins);
    free(evidence);
}
