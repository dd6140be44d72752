/* What fills the GPU at a failure: its tensors with all that is known of each, and the models that
 * its weights belong to. */
#pragma once

#include "core/model/evidence.h"

/* One of the evidence's sets, with its labels read. */
struct item {
    struct tensor_set set;
    const struct site_study *study; /* all zeros for a site that was too small to be studied */
    struct shape shape;
    uint64_t holder_kind; /* may be UNKNOWN */
    enum holder_role role;
    unsigned traits;        /* of its stack */
    uint64_t calls;         /* how many live blocks its stack has made in this very module */
    uint64_t layer;         /* as in a module's name */
    uint64_t list;          /* equal for the layers of one list; 0 outside any */
    uint64_t model_class;   /* a key of its module's model, or of its own if it is a weight; or 0 */
    uint64_t weight_traits; /* UNKNOWN unless it is a weight that a walk has read */
    size_t network;         /* an index plus 1, or 0 */
};

/* One instance of a model. */
struct network {
    char *path, *class; /* either may be NULL */
    uint64_t class_key;
    uint64_t last_run; /* as LABEL_LAST_RUN, or UNKNOWN */
    uint64_t newest;   /* no weight of it was made later */
    uint64_t bytes;    /* of its weights and buffers, and of those with each trait */
    uint64_t trainable, optimized, in_eval_mode, checkpointed;
    uint64_t training_bytes; /* of its gradients, and its state under Adam */
};

struct inventory {
    VEC(struct item) items; /* largest first */
    VEC(struct network) networks;
    const struct network *running; /* the last to have run; may be NULL */
    uint64_t kinds[KINDS];
    uint64_t graph; /* saved for backward; 0 without holders */
    unsigned terms; /* of the failed request */
    bool has_holders, knows_weights, has_optimizer;
    bool is_training;  /* the failing pass surely builds a graph, or is past its forward */
    bool is_inference; /* it surely does neither */
    bool has_one_sample;
};

/* `failure` may be NULL. Without evidence the inventory is empty. */
struct inventory inventory_take(const struct catalog *catalog, const struct evidence *evidence,
                                const struct failure *failure);
void inventory_free(struct inventory *inventory);

/* Equal for modules in the layers of one list; 0 for any other. */
uint64_t layer_list_of(const struct catalog *catalog, uint32_t module);
/* Whether PyTorch's own Adam or AdamW updates the weight, and so keeps two values for each. */
bool is_under_adam(const struct catalog *catalog, const struct item *weight);

/* As an item's `model_class`. */
uint64_t model_class_of(const struct catalog *catalog, uint32_t module);

static inline enum use item_use(const struct item *item)
{
    return kind_rows[item->set.kind].use;
}

static inline bool is_weight(const struct item *item)
{
    return item->set.kind == KIND_WEIGHTS || item->set.kind == KIND_UPCAST_WEIGHTS;
}

/* Whether a walk has found all of `traits` in a weight. */
static inline bool weight_has(const struct item *item, unsigned traits)
{
    return item->weight_traits != UNKNOWN && (item->weight_traits & traits) == traits;
}

/* Whether `bytes` is most of the network's. */
static inline bool is_most_of(const struct network *network, uint64_t bytes)
{
    return bytes > network->bytes / 2;
}
