#include "core/model/evidence.h"

/* PyTorch leaves a block unsplit if that would spare no more than this. */
#define BLOCK_SLACK MIB

/* From the start of a step to an earlier failure in it. */
struct attempt_span {
    uint64_t began, failed;
};

/* The evidence while it is being collected. */
struct collector {
    const struct steps *steps;
    struct evidence *evidence;
    struct hash_table positions; /* of the studies, by stack */
    VEC(uint64_t) weight_sizes;  /* sorted */
    uint64_t now[SERIES_COUNT];  /* the moment's step */
    VEC(struct attempt_span) attempts;
    bool in_backward, weights_are_unknown;
};

/* What is summed for a site on the way. */
struct site_sums {
    uint64_t uses[USES];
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

static bool is_blas_workspace(const struct catalog *catalog, uint32_t stack)
{
    return catalog_stack_calls(catalog, stack, "at::cuda::getCurrentCUDABlas") ||
           catalog_stack_calls(catalog, stack, "at::cuda::getCUDABlasLtWorkspace") ||
           catalog_stack_calls(catalog, stack, "at::cuda::getNew");
}

static struct site_study begin_study(const struct catalog *catalog, const struct steps *steps,
                                     struct site site, uint64_t time)
{
    const struct site_stats *known = steps_site(steps, site.stack);
    struct site_stats stats =
        known ? steps_catch_up(steps, *known)
              : (struct site_stats){.phase = stack_meaning(catalog, site.stack).phase};
    bool is_optimizer = stats.phase == PHASE_OPTIMIZER;
    /* Statistics are of the whole run, so they count a past moment's own step too. */
    const struct series *outer = &steps->series[SERIES_OUTER];
    bool counts_own = time < outer->current.start && stats.seen < outer->step_began;
    bool repeats = stats.steps > (counts_own ? 1 : 0);
    return (struct site_study){
        .site = site,
        .phase = is_blas_workspace(catalog, site.stack) ? PHASE_WORKSPACE : stats.phase,
        /* An optimizer makes its state once, and its temporaries in every step. */
        .use = is_optimizer && (repeats || catalog_stack_calls(catalog, site.stack, "_foreach_"))
                   ? USE_TEMPORARIES
               : is_optimizer ? USE_OPTIMIZER
                              : USE_OTHER,
        .trained = stats.trained,
        .usual_steps = stats.steps,
        .usual_size = median_size(&stats),
        .largest_ever = stats.largest_ever,
        .largest_now = stats.largest,
        .records = stats.records,
        .collected = stats.collected};
}

static void find_weight_sizes(struct collector *collector, const block_list *blocks,
                              const struct failure *failure)
{
    const struct block *newest = NULL;
    vec_each (block, blocks) {
        newest = !newest || block->born > newest->born ? block : newest;
        if (phase_of(collector->steps, block->stack) == PHASE_SETUP)
            *vec_push(&collector->weight_sizes) = block->size;
    }
    /* Weights made by hand, or before a snapshot's history, are among what preceded the model's
     * run. */
    collector->weights_are_unknown = !collector->weight_sizes.count;
    vec_each (block, blocks)
        if (collector->weights_are_unknown &&
            block->born + 1 < max_u64(collector->steps->first_forward_time, 2))
            *vec_push(&collector->weight_sizes) = block->size;
    vec_sort(&collector->weight_sizes, ascending_u64);
    enum phase last = failure  ? collector->evidence->failed.phase
                      : newest ? phase_of(collector->steps, newest->stack)
                               : PHASE_PLAIN;
    collector->in_backward = last == PHASE_BACKWARD;
}

static bool is_weight_sized(const struct collector *collector, uint64_t size)
{
    uint64_t slack = size > BLOCK_SLACK ? BLOCK_SLACK : 0;
    const uint64_t *sizes = collector->weight_sizes.items;
    size_t at = keys_below(sizes, collector->weight_sizes.count, size - slack);
    return at < collector->weight_sizes.count && sizes[at] - (size - slack) <= 2 * slack;
}

/* `study` is NULL for a small site. */
static enum use use_of(const struct collector *collector, const struct site_study *study,
                       const struct block *block, bool is_new)
{
    const struct evidence *evidence = collector->evidence;
    switch (study ? study->phase : phase_of(collector->steps, block->stack)) {
    case PHASE_WORKSPACE:
        return USE_OTHER;
    case PHASE_SETUP:
    case PHASE_LOAD:
        return USE_WEIGHTS;
    case PHASE_FORWARD:
        return USE_ACTIVATIONS;
    case PHASE_BUCKETS:
        return USE_GRADIENTS;
    case PHASE_BACKWARD:
        return !is_new || !collector->in_backward || is_weight_sized(collector, block->size)
                   ? USE_GRADIENTS
                   : USE_TEMPORARIES;
    case PHASE_OPTIMIZER:
        return is_new && study ? study->use : USE_OPTIMIZER;
    default:
        return is_new && block->born >= evidence->working_since ? USE_TEMPORARIES : USE_OTHER;
    }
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
                        const struct block *block)
{
    struct evidence *evidence = collector->evidence;
    uint64_t steps[SERIES_COUNT],
        position = hash_get(&collector->positions, hash_step(0, block->stack));
    struct site_study *study = position ? &evidence->sites.items[position - 1] : NULL;
    for (size_t i = 0; i < SERIES_COUNT; i++)
        steps[i] = series_locate(&evidence->series[i], block->born);
    enum use use =
        use_of(collector, study, block, steps[SERIES_OUTER] == collector->now[SERIES_OUTER]);
    evidence->uses[use] += block->size;
    keep_if_large(evidence, block);
    if (!study)
        return;
    struct site_sums *own = &sums[position - 1];
    own->uses[use] += block->size;
    for (size_t i = 0; i < SERIES_COUNT; i++)
        count_survival(&study->survival[i], &own->born_in[i], own->first_step[i], steps[i],
                       collector->now[i], block->size);
    if (is_from_failed_attempt(collector, block))
        study->from_failed_attempt += block->size;
    if (study->phase != PHASE_SETUP && !collector->weights_are_unknown &&
        is_weight_sized(collector, block->size))
        study->weight_sized += block->size;
}

static void study_blocks(struct collector *collector, const struct model *model,
                         const struct profile *profile, const block_list *blocks)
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
    uint64_t known = 0;
    vec_each (block, blocks) {
        if (block->role == ROLE_PENDING)
            continue;
        study_block(collector, sums, block);
        known += block->size;
    }
    evidence->uses[USE_OTHER] +=
        profile->totals.allocated - min_u64(known, profile->totals.allocated);
    for (size_t i = 0; i < count; i++)
        evidence->sites.items[i].use = largest_use(sums[i].uses);
}

/* An optimizer adopts tensors that were loaded onto its GPU. So where a job trains with no state of
 * its own making, two loaded values for each weight are Adam's, and no copy of the weights. */
static void find_adopted_state(struct evidence *evidence)
{
    uint64_t *uses = evidence->uses, loaded = 0, built = 0;
    vec_each (study, &evidence->sites) {
        loaded += study->phase == PHASE_LOAD ? study->weight_sized : 0;
        built += study->phase == PHASE_SETUP ? (uint64_t)study->site.bytes : 0;
    }
    if (!evidence->saw_backward || uses[USE_OPTIMIZER] > built / 2 || loaded < built / 4 * 7)
        return;
    uint64_t left = 2 * built;
    vec_each (study, &evidence->sites) {
        uint64_t adopted = study->phase == PHASE_LOAD ? min_u64(study->weight_sized, left) : 0;
        left -= adopted;
        study->weight_sized -= adopted;
        uses[USE_WEIGHTS] -= adopted;
        uses[USE_OPTIMIZER] += adopted;
    }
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
    const struct series *outer = &evidence->series[SERIES_OUTER];
    bool has_repeated =
        collector.now[SERIES_OUTER] && (outer->count || outer->kind == STEPS_MARKED);
    evidence->working_since = has_repeated ? 0 : steps->first_forward_time - 1;
    evidence->pressure = device->pressure;
    if (failure)
        take_failure(&collector, model, failure);

    CLEANUP(layout_free) struct layout layout = {0};
    layout_gather(&layout, model, device, watermark);
    const block_list *blocks = device->has_tensors ? &layout.tensors : &layout.direct;
    find_weight_sizes(&collector, blocks, failure);
    study_blocks(&collector, model, profile, blocks);
    find_adopted_state(evidence);
    if (failure && profile->largest_hole != UNKNOWN)
        evidence_study_cache(evidence, model, &layout, failure->requested);
    /* Every checkpoint repeats a failure, beside the whole run's steps. */
    if (failure)
        series_thin(&evidence->series[SERIES_OUTER], FEW_STRETCHES);
    hash_clear(&collector.positions);
    vec_free(&collector.weight_sizes);
    vec_free(&collector.attempts);
    return evidence;
}

void evidence_free(struct evidence *evidence)
{
    if (!evidence)
        return;
    for (size_t i = 0; i < SERIES_COUNT; i++)
        vec_free(&evidence->series[i].stretches);
    vec_free(&evidence->sites);
    vec_free(&evidence->giants);
    vec_free(&evidence->peers);
    vec_free(&evidence->captured_sites);
    vec_free(&evidence->pins);
    free(evidence);
}
