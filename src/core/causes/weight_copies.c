/* Causes in which the GPU has its weights more than once, or wider than they were. */
#include "core/causes/keepers.h"

#include "core/causes/shrinking.h"
#include "core/pytorch/dtype.h"

/* Autocast rightly keeps one cast of each weight, and a few tensors have a weight's size by chance.
 */
enum { MANY_CASTS = 3, MANY_COPIES = 8 };

/* A first load is no copy: it has no weights of the same sizes beside it. */
static uint64_t copied_bytes(const struct site_study *study)
{
    return study->phase == PHASE_SAVE   ? site_bytes(&study->site)
           : study->phase == PHASE_LOAD ? study->weight_sized
                                        : 0;
}

/* A walk tells which loaded tensors no model or optimizer has taken over. */
static void attribute_checkpoint(const struct situation *situation, struct rule_result *result)
{
    bool has_weights = situation->inventory.kinds[KIND_WEIGHTS];
    items_each (item) {
        bool is_loose = item->role == HELD_AS_DATA && item->holder_kind != UNKNOWN;
        bool is_beside = item->study->weight_sized ||
                         (has_weights && is_loose && item->study->site.blocks >= MANY_COPIES);
        if (item->study->phase == PHASE_SAVE
                ? item->role == HELD_AS_DATA || item->role == HELD_AS_GATHERED_PARAMETER
                : item->study->phase == PHASE_LOAD && item->role == HELD_AS_DATA && is_beside)
            attribute_item(result, item);
    }
}

enum answer load_save_copy(const struct situation *situation, struct rule_result *result)
{
    const struct evidence *evidence = situation->evidence;
    uint64_t saved = 0;
    if (situation->inventory.has_holders)
        attribute_checkpoint(situation, result);
    vec_each (study, &evidence->sites) {
        if (!situation->inventory.has_holders)
            attribute(result, study->site, copied_bytes(study));
        saved += study->phase == PHASE_SAVE ? copied_bytes(study) : 0;
    }
    uint64_t held = result->cause.bytes;
    bool fails_there =
        evidence->failed.phase == PHASE_SAVE || (evidence->failed.phase == PHASE_LOAD && held);
    bool saves = fails_there ? evidence->failed.phase == PHASE_SAVE : saved > held / 2;
    if (fails_there)
        attribute_request(situation, result);
    uint64_t bytes = result->cause.bytes;
    if (!is_material(situation, bytes))
        return NO_SIGN;
    EVIDENCE("{%s} (%s)%s was made while %s at %p.", SIZE(bytes), SHARE(bytes),
             fails_there && situation->requested ? ", with this request," : "",
             saves ? "saving a state_dict" : "loading a checkpoint", TOP_LINE);
    CLEANUP(keeper_free) struct keeper keeper = main_keeper(situation, result);
    describe_keeper(result, &keeper);
    if (saves)
        EVIDENCE("A plain state_dict() copies nothing, so a hook or a wrapper converts or gathers "
                 "these. If this used to work, cutrace diff against a good run names it.");
    /* An optimizer that loads its state later would have needed that part anyway. */
    OFFER(saves ? FIX_SAVE_ON_CPU : FIX_LOAD_ON_CPU, fails_there ? SOME(bytes) : AT_MOST(bytes), 0,
          NULL);
    result->cause.keeps_growing = fails_there;
    return found(result, fails_there
                             ? CONFIDENCE_HIGH
                             : max_u64(confidence_by_share(situation, bytes), CONFIDENCE_MEDIUM));
}

static enum answer upcast_weights(const struct situation *situation, struct rule_result *result)
{
    uint64_t dtype = UNKNOWN, narrow = 0;
    bool fails_there = false;
    items_each (item) {
        narrow += item->set.kind == KIND_WEIGHTS && dtype_size(item->shape.dtype) == 2
                      ? item->set.bytes
                      : 0;
        if (item->set.kind != KIND_UPCAST_WEIGHTS)
            continue;
        dtype = dtype == UNKNOWN ? item->shape.dtype : dtype;
        fails_there |= item->set.stack == situation->evidence->failed.site.stack;
        attribute_item(result, item);
    }
    uint64_t bytes = result->cause.bytes;
    EVIDENCE("{%s} (%s) is weights that were upcast to %s, which doubled them, at %p.", SIZE(bytes),
             SHARE(bytes), dtype_name(dtype) ? dtype_name(dtype) : "a wider dtype", TOP_LINE);
    if (fails_there && narrow)
        EVIDENCE("Another {%s} of 16-bit weights may be next.", SIZE(narrow));
    result->cause.weight = bytes / 2 + (fails_there ? situation->requested + narrow : 0);
    OFFER(FIX_KEEP_DTYPE, SOME(result->cause.weight),
          terms_of(situation->catalog, largest_stack(result)), TOP_LINE);
    /* Weights that train may have been upcast on purpose. */
    bool trains = false;
    items_each (item)
        trains |= item->set.kind == KIND_UPCAST_WEIGHTS &&
                  weight_has(item, WEIGHT_OPTIMIZED | WEIGHT_TRAINABLE) &&
                  item->set.bytes > bytes / 20;
    result->cause.tier = trains ? TIER_SHAPE : TIER_FAULT;
    return found(result, min_u64(confidence_by_share(situation, bytes),
                                 trains ? CONFIDENCE_MEDIUM : CONFIDENCE_HIGH));
}

/* How many weights and how many casts there are, by shape_key. */
struct shape_counts {
    struct hash_table weights, casts;
};

static void shape_counts_free(struct shape_counts *counts)
{
    hash_clear(&counts->weights);
    hash_clear(&counts->casts);
}

/* Of each weight; 0 for anything but a cast. */
static uint64_t count_casts(const struct shape_counts *counts, const struct item *item)
{
    uint64_t key = shape_key(&item->shape);
    uint64_t weights =
        key && item->set.kind == KIND_WEIGHT_COPIES ? hash_get(&counts->weights, key) : 0;
    return weights ? hash_get(&counts->casts, key) / weights : 0;
}

static enum answer repeated_casts(const struct situation *situation, struct rule_result *result,
                                  const struct shape_counts *counts)
{
    uint64_t calls = 0;
    items_each (item) {
        if (count_casts(counts, item) >= MANY_CASTS) {
            attribute_item(result, item);
            calls = calls ? calls : count_casts(counts, item);
        }
    }
    uint64_t bytes = result->cause.bytes;
    EVIDENCE("{%s} (%s) is casts of the weights, made and saved again in each of %" PRIu64
             " calls at %p.",
             SIZE(bytes), SHARE(bytes), calls, model_caller(situation, result));
    OFFER(FIX_AUTOCAST_CACHE, SOME(bytes), 0, NULL);
    result->cause.keeps_growing = true;
    return found(result, confidence_by_share(situation, bytes));
}

/* Plain tensors with the shapes of weights, as a copy of a state_dict has. */
static bool is_copy(const struct hash_table *shapes, const struct item *item)
{
    return (item->set.kind == KIND_OTHER || item->set.kind == KIND_TEMPORARIES) &&
           item->study->phase == PHASE_PLAIN && item->holder_kind != HOLDER_GRAPH &&
           (item->shape.state == SHAPE_KNOWN /* a copy of a whole storage has no shape */
                ? item->shape.rank >= 2 && hash_get(shapes, shape_key(&item->shape))
                : item->study->weight_sized > site_bytes(&item->study->site) / 10 * 9);
}

/* DistributedDataParallel makes its buckets at once, whether or not gradients will come. */
static enum answer idle_buckets(const struct situation *situation, struct rule_result *result)
{
    if (situation->inventory.has_optimizer || situation->evidence->saw_backward ||
        situation->inventory.is_training)
        return NO_SIGN;
    items_each (item)
        if (item->set.kind == KIND_BUCKETS)
            attribute_item(result, item);
    if (situation->evidence->failed.phase == PHASE_BUCKETS)
        attribute_request(situation, result);
    uint64_t bytes = result->cause.bytes;
    if (!is_material(situation, bytes))
        return NO_SIGN;
    EVIDENCE("{%s} (%s) is for DistributedDataParallel's gradient buckets, as large as the "
             "weights, at %p.",
             SIZE(bytes), SHARE(bytes), TOP_LINE);
    OFFER(FIX_NO_BUCKETS, SOME(bytes), terms_of(situation->catalog, largest_stack(result)), NULL);
    if (!situation->inventory.is_inference)
        OFFER(FIX_SHARD, SOME(bytes), 0, NULL);
    return found(result, min_u64(confidence_by_share(situation, bytes), CONFIDENCE_MEDIUM));
}

static enum answer failed_deepcopy(const struct situation *situation, struct rule_result *result)
{
    enum { WEIGHTS_TRIED = 256 };
    size_t tried = 0;
    items_each (item)
        if (item->study->phase == PHASE_SETUP && tried++ < WEIGHTS_TRIED &&
            terms_of(situation->catalog, item->set.stack) & IN_DEEPCOPY)
            attribute_item(result, item);
    attribute_request(situation, result);
    uint64_t bytes = result->cause.bytes;
    EVIDENCE("{%s} (%s) so far is a deep copy of a model's weights, at %p.", SIZE(bytes),
             SHARE(bytes), TOP_LINE);
    ADVISE(FIX_COPY_ON_CPU);
    offer_for_weights(situation, result);
    rank_fixes(result, 1);
    return found(result, CONFIDENCE_MEDIUM);
}

enum answer weight_copies(const struct situation *situation, struct rule_result *result)
{
    CLEANUP(shape_counts_free) struct shape_counts counts = {0};
    uint64_t casts = 0, copies = 0, blocks = 0;
    uint64_t upcast = situation->inventory.kinds[KIND_UPCAST_WEIGHTS] / 2;
    items_each (item) {
        struct hash_table *table = is_weight(item) ? &counts.weights : &counts.casts;
        uint64_t key = shape_key(&item->shape);
        if (key && item->set.blocks && (is_weight(item) || item->set.kind == KIND_WEIGHT_COPIES))
            hash_put(table, key, hash_get(table, key) + item->set.blocks);
    }
    items_each (item) {
        casts += count_casts(&counts, item) >= MANY_CASTS ? item->set.bytes : 0;
        copies += is_copy(&counts.weights, item) ? item->set.bytes : 0;
        blocks += is_copy(&counts.weights, item) ? item->set.blocks : 0;
    }
    copies = blocks >= MANY_COPIES ? copies : 0;
    if (!is_material(situation, max_u64(max_u64(casts, upcast), copies)))
        return situation->inventory.terms & IN_DEEPCOPY &&
                       is_worth_cutting(situation, situation->inventory.kinds[KIND_WEIGHTS] / 8)
                   ? failed_deepcopy(situation, result)
                   : idle_buckets(situation, result);
    if (upcast >= max_u64(casts, copies))
        return upcast_weights(situation, result);
    if (casts >= copies)
        return repeated_casts(situation, result, &counts);
    items_each (item)
        if (is_copy(&counts.weights, item))
            attribute_item(result, item);
    EVIDENCE("{%s} (%s) is %" PRIu64 " tensors with the sizes of weights, from %p.", SIZE(copies),
             SHARE(copies), blocks, TOP_LINE);
    CLEANUP(keeper_free) struct keeper keeper = main_keeper(situation, result);
    describe_keeper(result, &keeper);
    OFFER(FIX_COPY_ON_CPU, SOME(copies), 0, variable_of(situation, result, keeper.label));
    /* The job may need them, as it does an average or a hand-written optimizer's state. */
    result->cause.tier = TIER_SHAPE;
    result->cause.weight = 2 * copies;
    return found(result, min_u64(confidence_by_share(situation, copies), CONFIDENCE_MEDIUM));
}
