#include "core/causes/keepers.h"

#include "core/analysis/contents.h"

/* Equal for all that one container holds. */
static uint64_t variable_key(const struct catalog *catalog, uint32_t label)
{
    CLEANUP(holder_free) struct holder holder = holder_of(catalog, label);
    const char *path = holder.path ? holder.path : "";
    return hash_text(hash_bytes(path, strcspn(path, "["), holder.kind == HOLDER_GRAPH),
                     holder.owner ? holder.owner : "") |
           1;
}

/* Leaves in `result->sets` those that the cause's sites made, and returns their bytes. */
static uint64_t take_sets_of_sites(const struct situation *situation, struct rule_result *result)
{
    CLEANUP(hash_clear) struct hash_table stacks = {0};
    tensor_set_list own = {0};
    uint64_t bytes = 0;
    vec_each (site, &result->cause.sites)
        hash_put(&stacks, hash_step(0, site->stack), true);
    const tensor_set_list *sets = result->sets.count ? &result->sets : &situation->evidence->sets;
    vec_each (set, sets) {
        if (hash_get(&stacks, hash_step(0, set->stack))) {
            *vec_push(&own) = *set;
            bytes += set->bytes;
        }
    }
    vec_free(&result->sets);
    result->sets = own;
    return bytes;
}

struct keeper main_keeper(const struct situation *situation, struct rule_result *result)
{
    uint64_t bytes = take_sets_of_sites(situation, result);
    struct evidence own = {.sets = result->sets};
    AUTO_FREE holder_list holders = holders_of(situation->catalog, &own);
    CLEANUP(hash_clear) struct hash_table sums = {0};
    const struct holder_sum *first = NULL;
    uint64_t most = 0, blocks = 0;
    vec_each (sum, &holders) {
        uint64_t key = variable_key(situation->catalog, sum->holder);
        hash_put(&sums, key, hash_get(&sums, key) + sum->total.bytes);
        most = hash_get(&sums, key) > hash_get(&sums, most) ? key : most;
    }
    vec_each (sum, &holders) {
        bool counts = variable_key(situation->catalog, sum->holder) == most;
        first = first || !counts ? first : sum;
        blocks += counts ? sum->total.blocks : 0;
    }
    if (!first || hash_get(&sums, most) < bytes / 2)
        return (struct keeper){.holder.kind = UNKNOWN};
    return (struct keeper){holder_of_sum(situation->catalog, first), first->holder,
                           hash_get(&sums, most), blocks};
}

static bool is_near(uint64_t a, uint64_t b, uint64_t slack)
{
    return max_u64(a, b) - min_u64(a, b) <= slack;
}

struct keeper keeper_of_part(const struct situation *situation, struct rule_result *result,
                             uint64_t slack)
{
    uint64_t part = result->cause.bytes;
    uint64_t rest = minus_or_zero(take_sets_of_sites(situation, result), part);
    CLEANUP(hash_clear) struct hash_table sums = {0};
    vec_each (set, &result->sets) {
        uint64_t key = variable_key(situation->catalog, set->holder);
        hash_put(&sums, key, hash_get(&sums, key) + set->bytes);
    }
    size_t kept = 0;
    uint64_t chosen = 0;
    bool is_one = true;
    vec_each (set, &result->sets) {
        uint64_t key = variable_key(situation->catalog, set->holder), sum = hash_get(&sums, key);
        if (sum > rest + part / 2 || (is_near(sum, part, slack) && !is_near(sum, rest, slack))) {
            is_one &= !chosen || chosen == key;
            chosen = key;
            result->sets.items[kept++] = *set;
        }
    }
    result->sets.count = is_one ? kept : 0;
    return result->sets.count ? main_keeper(situation, result)
                              : (struct keeper){.holder.kind = UNKNOWN};
}

void keeper_free(struct keeper *keeper)
{
    holder_free(&keeper->holder);
}

const struct text *typed_part(struct rule_result *result, const char *path, const char *ends)
{
    size_t length = path ? strcspn(path, ends) : 0;
    length -= length && path[length - 1] == '.';
    return length ? plain_name(result, "%.*s", (int)length, path) : NULL;
}

const struct text *variable_of(const struct situation *situation, struct rule_result *result,
                               uint32_t label)
{
    CLEANUP(holder_free) struct holder holder = holder_of(situation->catalog, label);
    return holder.kind == HOLDER_NATIVE ? NULL : typed_part(result, holder.path, "[<*");
}

const struct text *path_of(const struct situation *situation, struct rule_result *result,
                           uint32_t label)
{
    CLEANUP(holder_free) struct holder holder = holder_of(situation->catalog, label);
    return holder.kind == HOLDER_NATIVE ? NULL : typed_part(result, holder.path, "[<");
}

const struct text *network_variable(struct rule_result *result, const struct network *network)
{
    return network->path && !network->path[strcspn(network->path, "[<*")]
               ? plain_name(result, "%s", network->path)
               : NULL;
}

const struct text *network_name(struct rule_result *result, const struct network *network)
{
    const char *class = network->class ? network->class : "a model";
    return network->path ? plain_name(result, "%s (%s)", network->path, class)
                         : plain_name(result, "%s", class);
}

bool is_in_forward(const struct holder *holder)
{
    return (holder->kind == HOLDER_LOCAL || holder->kind == HOLDER_GRAPH) && holder->owner &&
           (ends_with(holder->owner, "forward") || ends_with(holder->owner, "backward") ||
            ends_with(holder->owner, "_call_impl"));
}

bool is_earlier_error(const struct situation *situation, const struct item *item)
{
    if (item->holder_kind != HOLDER_GARBAGE || !(situation->inventory.terms & IN_NOTEBOOK))
        return false;
    CLEANUP(holder_free) struct holder holder = holder_of(situation->catalog, item->set.holder);
    return item->study->from_failed_attempt || (holder.path && strstr(holder.path, "<traceback>"));
}

void describe_keeper(struct rule_result *result, const struct keeper *keeper)
{
    CLEANUP(text_free) struct text words = {0};
    if (keeper->holder.kind == UNKNOWN)
        return;
    text_holder(&words, &keeper->holder);
    EVIDENCE("Most of it is %p.", &words);
}

void offer_letting_go(const struct situation *situation, struct rule_result *result,
                      const struct keeper *keeper, struct saving saving)
{
    const struct holder *holder = &keeper->holder;
    unsigned terms = terms_of(situation->catalog, largest_stack(result));
    uint64_t graphs = 0;
    vec_each (set, &result->sets)
        graphs += holder_kind_of(situation->catalog, set->holder) == HOLDER_GRAPH ? set->bytes : 0;
    if (holder->kind == UNKNOWN && graphs < result->cause.bytes / 2) {
        OFFER(FIX_RESULTS_ON_CPU, saving, situation->inventory.has_holders ? 0 : IN_DOUBT, NULL);
        return;
    }
    const struct text *name =
        is_in_forward(holder) ? NULL : variable_of(situation, result, keeper->label);
    if (holder->kind == HOLDER_GRAPH || holder->kind == UNKNOWN) {
        bool is_gradient = holder->path && ends_with(holder->path, ".grad");
        OFFER(is_gradient ? FIX_DETACH_GRADIENTS : FIX_DETACH, saving, 0, name);
    } else if (holder->kind == HOLDER_CACHE) {
        OFFER(FIX_BOUND_CACHE, saving, 0, name);
    } else if (holder->kind == HOLDER_GARBAGE) {
        OFFER(FIX_COLLECT, saving, 0, NULL);
    } else if (terms & IN_LBFGS && holder->role == HELD_AS_OPTIMIZER_STATE) {
        OFFER(FIX_SHORTER_HISTORY, saving, 0, NULL);
    } else if (situation->inventory.terms & terms & IN_GENERATE && holder->kind == HOLDER_LOCAL &&
               holder->owner && starts_with(holder->owner, "GenerationMixin.")) {
        OFFER(FIX_NO_LAYER_OUTPUTS, saving, 0, NULL);
    } else if (holder->role != HELD_AS_DATA && holder->role != HELD_AS_KV_CACHE) {
        OFFER(FIX_RELEASE_MODELS, saving, 0, name);
    } else {
        struct saving slices = {minus_or_zero(saving.bytes, keeper->blocks * holder->view_bytes),
                                saving.precision};
        if (holder->view_bytes != UNKNOWN)
            OFFER(FIX_CLONE, slices, 0, name);
        OFFER(FIX_RESULTS_ON_CPU, saving, 0, name);
    }
}
