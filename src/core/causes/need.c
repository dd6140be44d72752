#include "core/causes/need.h"

#include "base/units.h"
#include "core/causes/terms.h"
#include "core/labels/module.h"

enum { LAYERS_COMPARED = 3, MANY_LAYERS = 8 };

/* The bytes of one kind that the failing list's layers hold. */
struct layer_bytes {
    uint64_t before[LAYERS_COMPARED]; /* the nearest first */
    uint64_t current, later;
};

static bool are_alike(uint64_t a, uint64_t b)
{
    return max_u64(a, b) - min_u64(a, b) <= min_u64(a, b) / 20;
}

/* What each further layer will keep; 0 if those so far do not tell. The nearest also holds its
 * output, which may be all that it keeps, so it takes two others to tell. Fewer do only where the
 * layers are known to be alike. */
static uint64_t usual_bytes(const struct layer_bytes *bytes, uint64_t layer, bool is_uniform)
{
    const uint64_t *before = bytes->before;
    uint64_t least = layer == 1 ? *before : min_u64(before[0], before[1]);
    bool is_steady = layer < LAYERS_COMPARED ? is_uniform : are_alike(before[1], before[2]);
    return is_steady && bytes->later <= least / 8 ? least : 0;
}

/* Returns the most that will be allocated in the last layer, or 0. */
static uint64_t count_layers(struct need *need, const struct catalog *catalog,
                             const struct failure *failure, const struct inventory *inventory)
{
    static const enum kind kept[] = {KIND_ACTIVATIONS, KIND_KV_CACHE, KIND_WEIGHT_COPIES};
    CLEANUP(module_free) struct module_name module = module_of(catalog, failure->module);
    uint64_t list = layer_list_of(catalog, failure->module), layer = module.layer;
    struct layer_bytes bytes[KINDS] = {0};
    bool may_shrink = false;
    if (!list || failure->evidence->failed.phase != PHASE_FORWARD)
        return 0;
    vec_each (item, &inventory->items) {
        if (item->list != list)
            continue;
        /* A convolutional network's later layers work on smaller images. */
        may_shrink = may_shrink || (item->shape.rank >= 4 &&
                                    catalog_stack_calls(catalog, item->set.stack, "convolution"));
        struct layer_bytes *own = &bytes[item->set.kind];
        if (item->layer >= layer)
            *(item->layer == layer ? &own->current : &own->later) += item->set.bytes;
        else if (layer - item->layer <= LAYERS_COMPARED)
            own->before[layer - item->layer - 1] += item->set.bytes;
    }
    bool is_uniform = inventory->terms & IN_TRANSFORMERS && module.layers >= MANY_LAYERS;
    uint64_t left = min_u64(module.layers - layer, UINT16_MAX), all = 0, unfinished = 0;
    for (const enum kind *kind = kept; kind < kept + COUNT_OF(kept); kind++) {
        const struct layer_bytes *own = &bytes[*kind];
        bool is_kept = *kind != KIND_ACTIVATIONS || inventory->is_training;
        uint64_t each = is_kept ? usual_bytes(own, layer, is_uniform) : 0;
        if (*kind == KIND_KV_CACHE && layer <= 1 && !own->later &&
            inventory->terms & IN_TRANSFORMERS)
            each = layer ? *own->before : own->current;
        if (!may_shrink)
            need->to_come[*kind] = each * (left - 1) + minus_or_zero(each, own->current);
        all += each;
        unfinished += each ? each - own->current : 0; /* modulo 2^64, since it may be negative */
    }
    need->layers_left = all && !may_shrink ? left : 0;
    /* At this same point of the last layer, or at that layer's end. */
    uint64_t allocated = failure->profile.totals.allocated + all * (left - 1);
    need->likely = max_u64(allocated + failure->requested, allocated + unfinished);
    return may_shrink ? 0 : need->likely;
}

/* With no walk, Adam's first step shows by the gradients how much state it will make. Under
 * ZeroRedundancyOptimizer it has only some of them. */
static uint64_t state_by_gradients(const struct evidence *evidence,
                                   const struct inventory *inventory)
{
    const uint64_t *kinds = inventory->kinds;
    if ((inventory->terms & (IN_ADAM | IN_ZERO_OPTIMIZER)) != IN_ADAM ||
        evidence->failed.phase != PHASE_OPTIMIZER || evidence->failed.usual_steps ||
        evidence->failed.use == USE_TEMPORARIES)
        return 0;
    uint64_t gradients = 0, buckets = 0;
    vec_each (study, &evidence->sites) {
        gradients += study->phase == PHASE_BACKWARD ? (uint64_t)study->site.bytes : 0;
        buckets += study->phase == PHASE_BUCKETS ? (uint64_t)study->site.bytes : 0;
    }
    return minus_or_zero(2 * max_u64(gradients, buckets), kinds[KIND_OPTIMIZER]);
}

static void count_training(struct need *need, const struct catalog *catalog,
                           const struct failure *failure, const struct inventory *inventory)
{
    if (!inventory->knows_weights) {
        need->to_come[KIND_OPTIMIZER] = state_by_gradients(failure->evidence, inventory);
        return;
    }
    bool has_stepped = false, in_step = failure->evidence->failed.phase == PHASE_OPTIMIZER;
    vec_each (item, &inventory->items)
        has_stepped |= weight_has(item, WEIGHT_HAS_STATE) && !in_step;
    vec_each (item, &inventory->items) {
        bool has_run = !item->network || inventory->networks.items[item->network - 1].last_run;
        bool has_gradient = weight_has(item, WEIGHT_HAS_GRADIENT);
        bool has_state = weight_has(item, WEIGHT_HAS_STATE);
        /* A weight that a step has left out may never be used. */
        if (!weight_has(item, WEIGHT_TRAINABLE | WEIGHT_OPTIMIZED) || !has_run ||
            (in_step && !has_gradient) || (has_stepped && !has_state))
            continue;
        bool is_adam = is_under_adam(catalog, item);
        /* Other optimizers take a large table's gradient as a sparse one. */
        bool may_be_sparse = !is_adam && item->set.bytes / max_u64(item->set.blocks, 1) > GIB;
        need->to_come[KIND_GRADIENTS] += has_gradient || may_be_sparse ? 0 : item->set.bytes;
        need->to_come[KIND_OPTIMIZER] += is_adam && !has_state ? 2 * item->set.bytes : 0;
    }
}

struct need need_of(const struct catalog *catalog, const struct failure *failure,
                    const struct inventory *inventory, uint64_t room)
{
    uint64_t requested = failure_request(failure), allocated = failure->profile.totals.allocated;
    if (requested == UNKNOWN || !is_gpu(failure->profile.device) || requested > INT64_MAX)
        return (struct need){.room = UNKNOWN};
    struct need need = {allocated + requested, allocated + requested, .room = room};
    if (failure->evidence && failure_is_pytorchs(failure)) {
        const uint64_t *kinds = inventory->kinds;
        need.layers = minus_or_zero(count_layers(&need, catalog, failure, inventory), need.bytes);
        need.bytes += need.layers;
        count_training(&need, catalog, failure, inventory);
        uint64_t state = need.to_come[KIND_OPTIMIZER];
        /* The next step has the state beside its activations. */
        const struct network *running = inventory->running;
        if (failure->evidence->failed.phase == PHASE_OPTIMIZER)
            need.state = minus_or_zero(state, requested);
        else if (inventory->is_training && !(running && is_most_of(running, running->in_eval_mode)))
            need.state = state;
        need.this_step =
            need.bytes + (failure->evidence->failed.phase == PHASE_OPTIMIZER ? need.state : 0);
        need.bytes += need.state;
        need.at_update = kinds[KIND_WEIGHTS] + kinds[KIND_UPCAST_WEIGHTS] + kinds[KIND_BUFFERS] +
                         kinds[KIND_GRADIENTS] + kinds[KIND_OPTIMIZER] +
                         need.to_come[KIND_GRADIENTS] + state;
        need.this_step = max_u64(need.this_step, need.at_update);
        if (need.at_update > need.bytes) {
            need.bytes = need.at_update;
            need.layers = 0;
            need.gradients = need.to_come[KIND_GRADIENTS];
            need.state = state;
        }
    }
    need.likely = max_u64(need.likely, need.bytes);
    need.lack = minus_or_zero(need.bytes, room);
    return need;
}

void text_need(struct text *out, const struct need *need)
{
    if (!need->bytes || need->room == UNKNOWN)
        return;
    const struct {
        uint64_t bytes;
        const char *words;
    } coming[] = {
        {need->layers, "for the remaining layers"},
        {need->gradients, "of gradients"},
        {need->state, "of optimizer state"},
    };
    if (!need->lack) {
        text_add(out,
                 "The job needs at least {%s}. There is room for {%s}, but what was free was in "
                 "pieces that this request could not use.",
                 SIZE(need->bytes), SIZE(need->room));
    } else {
        text_add(out, "The job needs at least {%s}, which is {%s} more than there is room for.",
                 SIZE(need->bytes), SIZE(need->lack));
    }
    size_t count = 0;
    for (size_t i = 0; i < COUNT_OF(coming); i++)
        if (coming[i].bytes)
            text_add(out, "%s{%s} %s", count++ ? " and " : " That counts ", SIZE(coming[i].bytes),
                     coming[i].words);
    if (count)
        text_add(out, ", still to come if %s%s%s.",
                 need->layers ? "those layers are like the last" : "",
                 need->layers && count > 1 ? " and " : "",
                 count > (need->layers != 0) ? "every weight in the optimizer trains" : "");
}
