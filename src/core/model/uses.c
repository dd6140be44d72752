#include "core/model/uses.h"

/* PyTorch leaves a block unsplit if that would spare no more than this. */
#define BLOCK_SLACK MIB

/* Naming a site's operators reads its whole stack, so it is done only where enough is at stake. */
enum { SITES_READ = 2048 };
/* A backward pass has at most this many gradients of activations from one site at once. */
enum { FEW_IN_FLIGHT = 2, FEWEST_RECORDS = 3 };

/* What a stack tells of all its blocks. */
struct site_facts {
    uint8_t phase;
    bool is_cast, is_temporary, is_concatenation, is_trained;
    bool is_for_left_factor;
    bool keeps_growing; /* in one dimension */
    unsigned traits;
    uint64_t blocks;
    /* Of those that may be a KV cache: how many were born in the previous step, and before. */
    uint64_t from_previous_step, from_earlier_steps;
};

typedef VEC(uint64_t) size_list;

struct inference {
    const struct use_moment *moment;
    const block_list *blocks;
    struct block_use *uses;
    uint64_t step;
    VEC(struct site_facts) sites;
    struct hash_table site_positions;
    uint32_t *block_sites;                  /* an index of `sites` for each block */
    size_list weight_sizes, gathered_sizes; /* sorted */
    size_list
        reduced_counts;    /* the elements of each block of FSDP's reduction; sorted, no repeats */
    unsigned weight_ranks; /* a bit for each */
    bool weights_are_unknown;
    /* By shape_key, the dtype of some weight plus 1. By that and the dtype, how many weights have
     * no gradient yet, plus 1. */
    struct hash_table weight_dtypes, ungraded;
};

bool is_blas_workspace(const struct catalog *catalog, uint32_t stack)
{
    return catalog_stack_calls(catalog, stack, "at::cuda::getCurrentCUDABlas") ||
           catalog_stack_calls(catalog, stack, "at::cuda::getCUDABlasLtWorkspace") ||
           catalog_stack_calls(catalog, stack, "at::cuda::getNew");
}

bool is_cudnn_workspace(const struct catalog *catalog, uint32_t stack)
{
    return catalog_stack_calls(catalog, stack, "raw_cudnn_convolution") &&
           !catalog_stack_calls(catalog, stack, "::empty");
}

static bool allocates_in_other_steps(const struct steps *steps, uint32_t stack, uint64_t time)
{
    const struct site_stats *known = steps_site(steps, stack);
    struct site_stats stats = known ? steps_catch_up(steps, *known) : (struct site_stats){0};
    /* Statistics are of the whole run, so they count a past moment's own step too. */
    const struct series *outer = &steps->series[SERIES_OUTER];
    bool counts_own = time < outer->current.start && stats.seen < outer->step_began;
    return stats.steps > (counts_own ? 1 : 0);
}

static bool is_foreach(const struct catalog *catalog, uint32_t stack)
{
    return catalog_stack_calls(catalog, stack, "_foreach_");
}

bool makes_optimizer_temporaries(const struct catalog *catalog, const struct steps *steps,
                                 uint32_t stack, uint64_t time)
{
    return allocates_in_other_steps(steps, stack, time) || is_foreach(catalog, stack);
}

static struct stack_facts read_stack(const struct use_moment *moment, uint32_t stack)
{
    const struct catalog *catalog = moment->catalog;
    struct stack_facts *kept = moment->cache && catalog_stack(catalog, stack)
                                   ? vec_reach(&moment->cache->stacks, stack)
                                   : NULL;
    if (kept && kept->is_read)
        return *kept;
    struct meaning meaning = stack_meaning(catalog, stack);
    struct stack_facts facts = {
        .is_read = true,
        .phase = meaning.phase,
        .is_workspace = is_blas_workspace(catalog, stack),
        .is_cast = catalog_stack_calls(catalog, stack, "at::_ops::_to_copy::"),
        .is_concatenation = catalog_stack_calls(catalog, stack, "at::_ops::cat::"),
        .is_foreach = is_foreach(catalog, stack),
        .is_for_left_factor = catalog_stack_calls(catalog, stack, "::mm_mat1_backward"),
        .traits = meaning.traits};
    if (kept)
        *kept = facts;
    return facts;
}

static enum phase phase_of_site(const struct stack_facts *facts, const struct site_stats *stats)
{
    return facts->is_workspace ? PHASE_WORKSPACE : stats ? stats->phase : facts->phase;
}

static bool varies_in_one_dimension(const struct steps *steps, const struct site_stats *stats)
{
    const struct shape *shapes = stats->shapes ? &steps->shapes.items[stats->shapes - 1] : NULL;
    size_t count = 0;
    for (size_t i = 0; shapes && shapes->state == SHAPE_KNOWN && i < shapes->rank; i++)
        count += shape_varies_in(shapes, i);
    return count == 1;
}

static struct site_facts read_site(const struct inference *inference, uint32_t stack)
{
    const struct use_moment *moment = inference->moment;
    const struct site_stats *stats = steps_site(moment->steps, stack);
    struct site_facts site = {.phase = stats ? stats->phase : PHASE_PLAIN};
    if (inference->sites.count >= SITES_READ)
        return site;
    struct stack_facts facts = read_stack(moment, stack);
    site.phase = phase_of_site(&facts, stats);
    site.traits = facts.traits;
    site.is_for_left_factor = facts.is_for_left_factor;
    site.is_cast = facts.is_cast;
    site.is_concatenation = facts.is_concatenation;
    if (stats && facts.is_concatenation) {
        site.is_trained = steps_catch_up(moment->steps, *stats).trained;
        site.keeps_growing =
            stats->records >= FEWEST_RECORDS && varies_in_one_dimension(moment->steps, stats);
    }
    site.is_temporary =
        site.phase == PHASE_OPTIMIZER &&
        (facts.is_foreach || allocates_in_other_steps(moment->steps, stack, moment->time));
    return site;
}

static void find_site(struct inference *inference, const struct block *block)
{
    uint64_t key = hash_step(0, block->stack), position = hash_get(&inference->site_positions, key);
    if (!position) {
        struct site_facts site = read_site(inference, block->stack);
        *vec_push(&inference->sites) = site;
        hash_put(&inference->site_positions, key, position = inference->sites.count);
    }
    inference->block_sites[block - inference->blocks->items] = (uint32_t)position - 1;
    inference->sites.items[position - 1].blocks++;
}

static struct site_facts *site_of(const struct inference *inference, const struct block *block)
{
    return &inference->sites.items[inference->block_sites[block - inference->blocks->items]];
}

static uint64_t step_of(const struct inference *inference, const struct block *block)
{
    return series_locate(inference->moment->outer, block->born);
}

NOINLINE static struct shape_facts read_shape(const struct use_moment *moment, uint32_t label)
{
    struct shape shape = shape_of(moment->catalog, label);
    struct shape_facts facts = {.is_read = true,
                                .is_known = shape.state == SHAPE_KNOWN,
                                .rank = shape.rank,
                                .dtype = shape.dtype,
                                .length = *shape.most,
                                .key = shape_key(&shape)};
    struct cursor fields = catalog_label(moment->catalog, label);
    if (moment->cache && (!label || cursor_left(&fields)))
        *vec_reach(&moment->cache->shapes, label) = facts;
    return facts;
}

static inline struct shape_facts shape_of_block(const struct inference *inference,
                                                const struct block *block)
{
    const struct use_cache *cache = inference->moment->cache;
    return cache && block->label < cache->shapes.count && cache->shapes.items[block->label].is_read
               ? cache->shapes.items[block->label]
               : read_shape(inference->moment, block->label);
}

static bool is_new(const struct inference *inference, const struct block *block)
{
    return step_of(inference, block) == inference->step;
}

/* What the frames alone say. A backward pass's blocks are sorted out later. */
static enum kind kind_by_frames(struct inference *inference, const struct block *block)
{
    const struct site_facts *site = site_of(inference, block);
    if (site->phase == PHASE_WORKSPACE)
        return KIND_WORKSPACES;
    if (site->traits & TRAIT_GATHERING && site->phase != PHASE_SAVE)
        return KIND_GATHERED_PARAMETERS;
    if (site->traits & TRAIT_KV_CACHE)
        return KIND_KV_CACHE;
    switch (site->phase) {
    case PHASE_SETUP:
    case PHASE_LOAD:
        return KIND_WEIGHTS;
    case PHASE_FORWARD:
        return KIND_ACTIVATIONS;
    case PHASE_BUCKETS:
        return KIND_BUCKETS;
    case PHASE_BACKWARD: /* a module runs there only to compute its activations again */
        return block->module ? KIND_ACTIVATIONS : KIND_GRADIENTS;
    case PHASE_OPTIMIZER:
        return site->is_temporary && is_new(inference, block) ? KIND_TEMPORARIES : KIND_OPTIMIZER;
    default:
        return block->flags & BLOCK_WEIGHT ? KIND_WEIGHTS
               : block->born >= inference->moment->working_since && is_new(inference, block)
                   ? KIND_TEMPORARIES
                   : KIND_OTHER;
    }
}

static void count_up(struct hash_table *counts, uint64_t key)
{
    hash_put(counts, key, max_u64(hash_get(counts, key), 1) + 1);
}

/* False if the count is 0 already. */
static bool count_down(struct hash_table *counts, uint64_t key)
{
    uint64_t count = hash_get(counts, key);
    if (count > 1)
        hash_put(counts, key, count - 1);
    return count > 1;
}

static uint64_t typed_key(const struct shape_facts *shape)
{
    return hash_step(shape->key, shape->dtype);
}

#define uses_each(block, use, inference)                                     \
    vec_each (block, (inference)->blocks)                                    \
        for (struct block_use * (use) =                                      \
                 (inference)->uses + ((block) - (inference)->blocks->items); \
             (use) && (block)->role != ROLE_PENDING; (use) = NULL)

static uint64_t model_start(const struct steps *steps)
{
    return max_u64(steps->first_forward_time, 2) - 1;
}

static bool precedes_model(const struct inference *inference, const struct block *block)
{
    return block->born < model_start(inference->moment->steps);
}

/* A weight that a program makes by hand has no telling frame. But an optimizer keeps one or two
 * tensors of each weight's shape, so where those outnumber the weights, more must be there. */
static void find_handmade_weights(struct inference *inference)
{
    CLEANUP(hash_clear) struct hash_table states = {0};
    uses_each (block, use, inference) {
        if (use->kind != KIND_OPTIMIZER)
            continue;
        struct shape_facts shape = shape_of_block(inference, block);
        if (shape.is_known && shape.rank)
            count_up(&states, typed_key(&shape));
    }
    for (int pass = 0; pass < 2 && states.count; pass++) {
        uses_each (block, use, inference) {
            if (use->kind != (pass ? KIND_OTHER : KIND_WEIGHTS))
                continue;
            struct shape_facts shape = shape_of_block(inference, block);
            if (!count_down(&states, typed_key(&shape)))
                continue;
            count_down(&states, typed_key(&shape));
            use->kind = KIND_WEIGHTS;
        }
    }
}

static void list_weights(struct inference *inference)
{
    uses_each (block, use, inference) {
        if (use->kind == KIND_GATHERED_PARAMETERS)
            *vec_push(&inference->gathered_sizes) = block->size;
        if (use->kind != KIND_WEIGHTS || site_of(inference, block)->phase == PHASE_LOAD)
            continue;
        struct shape_facts shape = shape_of_block(inference, block);
        *vec_push(&inference->weight_sizes) = block->size;
        if (shape.is_known) {
            hash_put(&inference->weight_dtypes, shape.key, max_u64(shape.dtype + 1, 1));
            inference->weight_ranks |= 1u << shape.rank;
            count_up(&inference->ungraded, typed_key(&shape));
        }
    }
    /* Weights made by hand, or before a snapshot's history, are among what preceded the model's
     * run. */
    inference->weights_are_unknown = !inference->weight_sizes.count;
    vec_each (block, inference->blocks)
        if (inference->weights_are_unknown && precedes_model(inference, block))
            *vec_push(&inference->weight_sizes) = block->size;
    vec_sort(&inference->weight_sizes, ascending_u64);
    vec_sort(&inference->gathered_sizes, ascending_u64);
}

static bool has_size(const size_list *sizes, uint64_t size)
{
    uint64_t slack = size > BLOCK_SLACK ? BLOCK_SLACK : 0;
    size_t at = keys_below(sizes->items, sizes->count, size - slack);
    return at < sizes->count && sizes->items[at] - (size - slack) <= 2 * slack;
}

/* FSDP reduces a flat copy of whole gradients to a shard, which is a whole part of its length. */
static bool is_input_of_reduction(const struct inference *inference,
                                  const struct shape_facts *shape)
{
    enum { MOST_TRIED = 64 };
    const size_list *counts = &inference->reduced_counts;
    for (size_t i = 0; shape->rank == 1 && i < counts->count && i < MOST_TRIED; i++)
        if (counts->items[i] < shape->length && shape->length % counts->items[i] == 0)
            return true;
    return false;
}

/* A pass that is under way has the gradients of activations too. Whatever outlasts it is a
 * weight's. `is_past` says that the block's pass has ended. */
static enum kind kind_in_backward(struct inference *inference, const struct block *block,
                                  bool is_past)
{
    const struct site_facts *site = site_of(inference, block);
    struct shape_facts shape = shape_of_block(inference, block);
    bool has_shapes = shape.is_known && inference->weight_ranks;
    if (site->traits & TRAIT_REDUCING)
        return !is_past && is_input_of_reduction(inference, &shape) ? KIND_UNSHARDED_GRADIENTS
                                                                    : KIND_GRADIENTS;
    /* A batch may well have as many tokens as a weight has rows. */
    if (!is_past && has_shapes &&
        (!(inference->weight_ranks >> shape.rank & 1) ||
         (site->is_for_left_factor && site->blocks <= FEW_IN_FLIGHT)))
        return KIND_TEMPORARIES;
    /* Under FSDP the gradients of the shards come from its reduction, and autograd's are whole. */
    if (inference->moment->steps->traits & TRAIT_GATHERING)
        return is_past || has_size(&inference->gathered_sizes, block->size)
                   ? KIND_UNSHARDED_GRADIENTS
                   : KIND_TEMPORARIES;
    bool has_weight = has_shapes ? count_down(&inference->ungraded, typed_key(&shape))
                                 : has_size(&inference->weight_sizes, block->size);
    return has_weight || is_past ? KIND_GRADIENTS : KIND_TEMPORARIES;
}

static void list_reductions(struct inference *inference)
{
    size_list *counts = &inference->reduced_counts;
    uses_each (block, use, inference) {
        if (use->kind != KIND_GRADIENTS || !(site_of(inference, block)->traits & TRAIT_REDUCING))
            continue;
        struct shape_facts shape = shape_of_block(inference, block);
        if (shape.is_known && shape.rank == 1 && shape.length > 1)
            *vec_push(counts) = shape.length;
    }
    vec_sort(counts, ascending_u64);
    size_t kept = 0;
    vec_each (count, counts)
        if (!kept || counts->items[kept - 1] != *count)
            counts->items[kept++] = *count;
    counts->count = kept;
}

struct candidate {
    uint64_t born;
    size_t index;
};

static int oldest_first(const void *left, const void *right)
{
    const struct candidate *a = left, *b = right;
    return a->born != b->born ? compare_u64(a->born, b->born) : compare_u64(a->index, b->index);
}

/* A weight has one gradient, and a later block of its shape is only being added to that. */
static void sort_out_backward(struct inference *inference)
{
    AUTO_FREE VEC(struct candidate) candidates = {0};
    uses_each (block, use, inference)
        if (use->kind == KIND_GRADIENTS)
            *vec_push(&candidates) = (struct candidate){block->born, use - inference->uses};
    vec_sort(&candidates, oldest_first);
    list_reductions(inference);
    vec_each (candidate, &candidates) {
        const struct block *block = &inference->blocks->items[candidate->index];
        bool is_past = !inference->moment->in_backward || !is_new(inference, block);
        inference->uses[candidate->index].kind = kind_in_backward(inference, block, is_past);
    }
}

static bool is_cast_of_weight(struct inference *inference, const struct block *block)
{
    if (!site_of(inference, block)->is_cast)
        return false;
    struct shape_facts shape = shape_of_block(inference, block);
    uint64_t dtype = hash_get(&inference->weight_dtypes, shape.key);
    return dtype && dtype - 1 != shape.dtype;
}

/* Attention's keys or values: [batch, heads, length, width] in any order, in one of the layers. */
static bool may_be_cached(struct inference *inference, const struct block *block)
{
    const struct site_facts *site = site_of(inference, block);
    struct cursor module = catalog_label(inference->moment->catalog, block->module);
    return site->is_concatenation && !site->is_trained &&
           shape_of_block(inference, block).rank == 4 &&
           label_number(module, LABEL_LAYERS) != UNKNOWN;
}

/* A program's own KV cache is concatenated in every layer, and replaced by a longer one in the
 * next step. */
static void sort_out_forward(struct inference *inference)
{
    uses_each (block, use, inference) {
        if (use->kind != KIND_ACTIVATIONS)
            continue;
        if (is_cast_of_weight(inference, block)) {
            use->kind = KIND_WEIGHT_COPIES;
        } else if (may_be_cached(inference, block)) {
            uint64_t step = step_of(inference, block);
            site_of(inference, block)->from_previous_step += step + 1 == inference->step;
            site_of(inference, block)->from_earlier_steps += step + 1 < inference->step;
        }
    }
    uses_each (block, use, inference) {
        const struct site_facts *site = site_of(inference, block);
        bool is_kept = site->from_previous_step || (site->keeps_growing && site->blocks > 1);
        if (use->kind == KIND_ACTIVATIONS && is_kept && !site->from_earlier_steps &&
            may_be_cached(inference, block))
            use->kind = KIND_KV_CACHE;
    }
}

/* An optimizer adopts tensors that were loaded onto its GPU. So where a job trains with no state of
 * its own making, two loaded values for each weight are Adam's, and no copy of the weights. */
static void find_adopted_state(struct inference *inference)
{
    uint64_t state = 0, loaded = 0, built = 0;
    uses_each (block, use, inference) {
        enum phase phase = site_of(inference, block)->phase;
        state += use->kind == KIND_OPTIMIZER ? block->size : 0;
        loaded += phase == PHASE_LOAD && use->is_weight_sized ? block->size : 0;
        built += phase == PHASE_SETUP ? block->size : 0;
    }
    if (!inference->moment->steps->last_backward || state > built / 2 || loaded < built / 4 * 7)
        return;
    uint64_t left = 2 * built;
    uses_each (block, use, inference) {
        if (site_of(inference, block)->phase == PHASE_LOAD && use->is_weight_sized && left) {
            left = minus_or_zero(left, block->size);
            *use = (struct block_use){KIND_OPTIMIZER, false};
        }
    }
}

struct use_moment use_moment_at(const struct catalog *catalog, const struct steps *steps,
                                const struct series *outer, uint64_t time)
{
    bool has_repeated = series_locate(outer, time) && (outer->count || outer->kind == STEPS_MARKED);
    return (struct use_moment){.catalog = catalog,
                               .steps = steps,
                               .outer = outer,
                               .time = time,
                               .working_since = has_repeated ? 0 : steps->first_forward_time - 1};
}

struct block_use *uses_infer(const struct use_moment *moment, const block_list *blocks)
{
    struct inference inference = {.moment = moment,
                                  .blocks = blocks,
                                  .uses =
                                      memory_zeroed((blocks->count + 1) * sizeof *inference.uses),
                                  .step = series_locate(moment->outer, moment->time)};
    AUTO_FREE uint32_t *block_sites = memory_zeroed((blocks->count + 1) * sizeof *block_sites);
    inference.block_sites = block_sites;
    uses_each (block, use, &inference) {
        find_site(&inference, block);
        use->kind = kind_by_frames(&inference, block);
    }
    find_handmade_weights(&inference);
    list_weights(&inference);
    uses_each (block, use, &inference)
        use->is_weight_sized =
            !inference.weights_are_unknown && has_size(&inference.weight_sizes, block->size);
    sort_out_backward(&inference);
    sort_out_forward(&inference);
    find_adopted_state(&inference);
    uses_each (block, use, &inference)
        if (use->kind == KIND_WEIGHTS && block->flags & BLOCK_UPCAST)
            use->kind = KIND_UPCAST_WEIGHTS;
    vec_free(&inference.sites);
    vec_free(&inference.weight_sizes);
    vec_free(&inference.gathered_sizes);
    vec_free(&inference.reduced_counts);
    hash_clear(&inference.site_positions);
    hash_clear(&inference.weight_dtypes);
    hash_clear(&inference.ungraded);
    return inference.uses;
}

struct lone_rule lone_rule_of(const struct use_moment *moment, uint32_t stack)
{
    const struct steps *steps = moment->steps;
    struct stack_facts facts = read_stack(moment, stack);
    enum phase phase = phase_of_site(&facts, steps_site(steps, stack));
    if (facts.traits & (TRAIT_GATHERING | TRAIT_KV_CACHE))
        return (struct lone_rule){.kind = KINDS};
    if (phase == PHASE_FORWARD && !facts.is_cast && !facts.is_concatenation)
        return (struct lone_rule){KIND_ACTIVATIONS, model_start(steps), UINT64_MAX, false};
    if (phase != PHASE_PLAIN)
        return (struct lone_rule){.kind = KINDS};
    /* A newer one is a temporary, and one with a shape may be a weight that was made by hand. */
    uint64_t step = series_locate(moment->outer, moment->time);
    uint64_t old_before = max_u64(step ? series_step(moment->outer, step).start : 0,
                                  min_u64(moment->working_since, moment->time));
    return (struct lone_rule){KIND_OTHER, model_start(steps), old_before,
                              steps->first_optimizer_time};
}

enum kind kind_by_holder(const struct catalog *catalog, enum kind inferred, uint32_t holder,
                         bool is_current)
{
    static const enum kind by_role[HOLDER_ROLES] = {
        [HELD_AS_PARAMETER] = KIND_WEIGHTS,
        [HELD_AS_BUFFER] = KIND_BUFFERS,
        [HELD_AS_GRADIENT] = KIND_GRADIENTS,
        [HELD_AS_OPTIMIZER_STATE] = KIND_OPTIMIZER,
        [HELD_AS_KV_CACHE] = KIND_KV_CACHE,
        [HELD_AS_GATHERED_PARAMETER] = KIND_GATHERED_PARAMETERS,
        [HELD_AS_UNSHARDED_GRADIENT] = KIND_UNSHARDED_GRADIENTS,
    };
    enum holder_role role = holder_role_of(catalog, holder);
    uint64_t kind = holder_kind_of(catalog, holder);
    if (role != HELD_AS_DATA)
        return role == HELD_AS_PARAMETER && inferred == KIND_UPCAST_WEIGHTS ? inferred
                                                                            : by_role[role];
    bool needs_role = inferred == KIND_WEIGHTS || inferred == KIND_UPCAST_WEIGHTS ||
                      inferred == KIND_GRADIENTS || inferred == KIND_OPTIMIZER;
    return is_current && needs_role && kind != UNKNOWN && kind != HOLDER_NATIVE ? KIND_OTHER
                                                                                : inferred;
}
