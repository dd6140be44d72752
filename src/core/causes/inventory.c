#include "core/causes/inventory.h"

#include "core/causes/terms.h"
#include "core/labels/module.h"

enum { FEW_ACTIVATIONS = 32 };

uint64_t layer_list_of(const struct catalog *catalog, uint32_t label)
{
    CLEANUP(module_free) struct module_name module = module_of(catalog, label);
    AUTO_FREE char *name = module.layers ? module_spelled(&module, MODULE_FOLDED) : NULL;
    if (!name)
        return 0;
    return hash_text(hash_bytes(name, strcspn(name, "*"), module.layers),
                     module.model ? module.model : "") |
           1;
}

bool is_under_adam(const struct catalog *catalog, const struct item *weight)
{
    AUTO_FREE char *name = label_text(catalog_label(catalog, weight->set.holder), LABEL_OPTIMIZER);
    return name && is_among(name, "Adam AdamW");
}

static uint64_t text_key(struct cursor label, enum label_key key)
{
    struct cursor field = label_find(label, key);
    return cursor_left(&field) ? hash_bytes(field.at, cursor_left(&field), 0) | 1 : 0;
}

uint64_t model_class_of(const struct catalog *catalog, uint32_t module)
{
    return text_key(catalog_label(catalog, module), LABEL_MODEL);
}

/* What many items share is worked out once. Each value is stored plus 1. */
struct reader {
    const struct catalog *catalog;
    const struct evidence *evidence;
    struct hash_table studies, traits, lists, calls, networks;
};

static void reader_free(struct reader *reader)
{
    hash_clear(&reader->studies);
    hash_clear(&reader->traits);
    hash_clear(&reader->lists);
    hash_clear(&reader->calls);
    hash_clear(&reader->networks);
}

static uint64_t call_key(const struct tensor_set *set)
{
    return hash_step(hash_step(0, set->stack), set->module);
}

static struct item read_item(struct reader *reader, struct tensor_set set)
{
    static const struct site_study unstudied;
    const struct catalog *catalog = reader->catalog;
    uint64_t stack = hash_step(0, set.stack), module = hash_step(0, set.module);
    uint64_t position = hash_get(&reader->studies, stack);
    struct cursor place = catalog_label(catalog, set.module);
    if (!hash_get(&reader->traits, stack))
        hash_put(&reader->traits, stack, stack_meaning(catalog, set.stack).traits + 1);
    if (!hash_get(&reader->lists, module))
        hash_put(&reader->lists, module, max_u64(layer_list_of(catalog, set.module), 2));
    struct item item = {
        .set = set,
        .study = position ? &reader->evidence->sites.items[position - 1] : &unstudied,
        .shape = shape_of(catalog, set.label),
        .holder_kind = holder_kind_of(catalog, set.holder),
        .role = holder_role_of(catalog, set.holder),
        .traits = (unsigned)hash_get(&reader->traits, stack) - 1,
        .model_class = model_class_of(catalog, set.module),
        .weight_traits = label_number(catalog_label(catalog, set.holder), LABEL_TRAITS)};
    item.shape.dtype = set_dtype(catalog, &set);
    if (hash_get(&reader->lists, module) & 1) {
        item.list = hash_get(&reader->lists, module);
        item.layer = label_number(place, LABEL_LAYER);
    }
    hash_put(&reader->calls, call_key(&set),
             max_u64(hash_get(&reader->calls, call_key(&set)), 1) + set.blocks);
    return item;
}

static void join_network(struct reader *reader, struct inventory *inventory, struct item *item)
{
    struct cursor holder = catalog_label(reader->catalog, item->set.holder);
    uint64_t class = text_key(holder, LABEL_MODEL), last_run = label_number(holder, LABEL_LAST_RUN);
    if (!class || item_use(item) != USE_WEIGHTS)
        return;
    uint64_t key = hash_step(hash_step(class, text_key(holder, LABEL_MODEL_PATH)), last_run);
    if (!hash_get(&reader->networks, key) || !inventory->networks.count) {
        *vec_push(&inventory->networks) =
            (struct network){label_text(holder, LABEL_MODEL_PATH), label_text(holder, LABEL_MODEL),
                             class, last_run, .newest = 0};
        hash_put(&reader->networks, key, inventory->networks.count);
    }
    item->network = hash_get(&reader->networks, key);
    item->model_class = class;
    struct network *network = &inventory->networks.items[item->network - 1];
    uint64_t bytes = item->set.bytes;
    network->newest = max_u64(network->newest, item->study->site.newest);
    network->bytes += bytes;
    network->trainable += weight_has(item, WEIGHT_TRAINABLE) ? bytes : 0;
    network->optimized += weight_has(item, WEIGHT_TRAINABLE | WEIGHT_OPTIMIZED) ? bytes : 0;
    network->in_eval_mode += weight_has(item, WEIGHT_IN_EVAL_MODE) ? bytes : 0;
    network->checkpointed += weight_has(item, WEIGHT_CHECKPOINTED) ? bytes : 0;
    network->training_bytes += weight_has(item, WEIGHT_HAS_GRADIENT) ? bytes : 0;
    if (weight_has(item, WEIGHT_HAS_STATE) && is_under_adam(reader->catalog, item))
        network->training_bytes += 2 * bytes;
}

static void read_items(struct inventory *inventory, const struct catalog *catalog,
                       const struct evidence *evidence)
{
    CLEANUP(reader_free) struct reader reader = {catalog, .evidence = evidence};
    for (size_t i = 0; i < evidence->sites.count; i++)
        hash_put(&reader.studies, hash_step(0, evidence->sites.items[i].site.stack), i + 1);
    vec_each (set, &evidence->sets)
        *vec_push(&inventory->items) = read_item(&reader, *set);
    vec_each (study, &evidence->sites) { /* an older trace has only these */
        struct tensor_set set = {study->site.stack, .kind = study->use,
                                 .bytes = (uint64_t)study->site.bytes, study->site.blocks};
        if (!evidence->sets.count && study->site.bytes > 0)
            *vec_push(&inventory->items) = read_item(&reader, set);
    }
    vec_each (item, &inventory->items) {
        item->calls = hash_get(&reader.calls, call_key(&item->set)) - 1;
        join_network(&reader, inventory, item);
        inventory->kinds[item->set.kind] += item->set.bytes;
        inventory->graph += item->holder_kind == HOLDER_GRAPH ? item->set.bytes : 0;
        inventory->knows_weights |= item->weight_traits != UNKNOWN;
        inventory->has_optimizer |= weight_has(item, WEIGHT_OPTIMIZED);
    }
}

/* Products of matrices fold the batch into other dimensions, as attention's scores show. */
static bool shows_batch(const struct shape *shape)
{
    return shape->state == SHAPE_KNOWN && shape->rank >= 3 &&
           (shape->rank > 3 || shape->most[1] != shape->most[2]);
}

/* A few masks and embeddings have a first dimension of 1 in any batch. */
static bool has_one_sample(const struct inventory *inventory, struct shape request, uint64_t size)
{
    uint64_t all = shows_batch(&request) ? size : 0, single = *request.most == 1 ? all : 0;
    vec_each (item, &inventory->items) {
        enum kind kind = item->set.kind;
        if ((kind != KIND_ACTIVATIONS && kind != KIND_TEMPORARIES && kind != KIND_KV_CACHE) ||
            !shows_batch(&item->shape))
            continue;
        all += item->set.bytes;
        single += *item->shape.most == 1 ? item->set.bytes : 0;
    }
    return single > all / 5;
}

static void find_mode(struct inventory *inventory, const struct catalog *catalog,
                      const struct evidence *evidence, const struct failure *failure)
{
    enum phase phase = evidence->failed.phase;
    unsigned traits = stack_meaning(catalog, failure->stack).traits;
    uint64_t activations = inventory->kinds[KIND_ACTIVATIONS], blocks = 0;
    vec_each (item, &inventory->items)
        blocks += item->set.kind == KIND_ACTIVATIONS ? item->set.blocks : 0;
    bool is_past_forward = phase == PHASE_BACKWARD || phase == PHASE_OPTIMIZER;
    bool has_graph =
        inventory->has_holders ? inventory->graph > activations / 16 : blocks > FEW_ACTIVATIONS;
    /* What compiled code saves is in its locals until it returns. */
    has_graph |=
        traits & TRAIT_COMPILED && inventory->has_optimizer && blocks > FEW_ACTIVATIONS / 4;
    /* A frame shows that a decorator has set the mode, and enable_grad() is one too. */
    if (inventory->graph > activations / 2)
        traits &= ~(unsigned)TRAIT_NO_GRAD;
    inventory->is_training =
        is_past_forward || (!(traits & TRAIT_NO_GRAD) && (has_graph || evidence->failed.trained ||
                                                          traits & TRAIT_CHECKPOINTING));
    inventory->is_inference =
        !inventory->is_training && (traits & TRAIT_NO_GRAD || (inventory->has_holders && blocks));
}

struct inventory inventory_take(const struct catalog *catalog, const struct evidence *evidence,
                                const struct failure *failure)
{
    struct inventory inventory = {.terms = failure ? terms_of(catalog, failure->stack) : 0};
    if (!evidence)
        return inventory;
    read_items(&inventory, catalog, evidence);
    vec_each (network, &inventory.networks)
        if (known_or_zero(network->last_run) >
            (inventory.running ? inventory.running->last_run : 0))
            inventory.running = network;
    if (!failure)
        return inventory;
    inventory.has_holders = failure->walk == WALK_COMPLETE;
    inventory.knows_weights &= inventory.has_holders;
    inventory.has_one_sample =
        has_one_sample(&inventory, shape_of(catalog, failure->label), failure->requested);
    find_mode(&inventory, catalog, evidence, failure);
    bool has_learner = inventory.has_optimizer || !inventory.knows_weights;
    inventory.terms |= inventory.is_training && has_learner ? IN_TRAINING : 0;
    return inventory;
}

void inventory_free(struct inventory *inventory)
{
    vec_each (network, &inventory->networks) {
        free(network->path);
        free(network->class);
    }
    vec_free(&inventory->networks);
    vec_free(&inventory->items);
}
