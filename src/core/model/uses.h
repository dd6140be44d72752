/* What each live tensor is for. A holder's role says so; without one it is inferred from the
 * tensor's frames, shape, module and age. */
#pragma once

#include "core/labels/holder.h"
#include "core/model/state.h"

/* The numbers of both are stored in checkpoints. */
enum use {
    USE_WEIGHTS = 0,
    USE_GRADIENTS = 1,
    USE_OPTIMIZER = 2,
    USE_ACTIVATIONS = 3,
    USE_TEMPORARIES = 4,
    USE_OTHER = 5,
    USES,
};

/* A finer division. The first six are the rest of each use, under its number. */
enum kind {
    KIND_WEIGHTS = 0,
    KIND_GRADIENTS = 1,
    KIND_OPTIMIZER = 2,
    KIND_ACTIVATIONS = 3,
    KIND_TEMPORARIES = 4,
    KIND_OTHER = 5,
    KIND_BUFFERS = 6,
    KIND_GATHERED_PARAMETERS = 7,
    KIND_UNSHARDED_GRADIENTS = 8,
    KIND_BUCKETS = 9,
    KIND_WEIGHT_COPIES = 10,
    KIND_KV_CACHE = 11,
    KIND_WORKSPACES = 12,
    KIND_UPCAST_WEIGHTS = 13,
    KINDS,
};

static const struct kind_row {
    enum use use;
    const char *key, *words; /* in JSON, and in text */
} kind_rows[KINDS] = {
    [KIND_WEIGHTS] = {USE_WEIGHTS, "weights", "weights"},
    [KIND_GRADIENTS] = {USE_GRADIENTS, "gradients", "gradients"},
    [KIND_OPTIMIZER] = {USE_OPTIMIZER, "optimizer_state", "optimizer state"},
    [KIND_ACTIVATIONS] = {USE_ACTIVATIONS, "activations", "activations"},
    [KIND_TEMPORARIES] = {USE_TEMPORARIES, "temporaries", "temporaries"},
    [KIND_OTHER] = {USE_OTHER, "other", "other tensors"},
    [KIND_BUFFERS] = {USE_WEIGHTS, "buffers", "buffers"},
    [KIND_GATHERED_PARAMETERS] = {USE_WEIGHTS, "gathered_parameters", "gathered parameters"},
    [KIND_UNSHARDED_GRADIENTS] = {USE_GRADIENTS, "unsharded_gradients", "unsharded gradients"},
    [KIND_BUCKETS] = {USE_GRADIENTS, "gradient_buckets", "gradient buckets"},
    [KIND_WEIGHT_COPIES] = {USE_TEMPORARIES, "weight_copies", "weight casts"},
    [KIND_KV_CACHE] = {USE_OTHER, "kv_cache", "KV cache"},
    [KIND_WORKSPACES] = {USE_OTHER, "workspaces", "cuBLAS workspaces"},
    [KIND_UPCAST_WEIGHTS] = {USE_WEIGHTS, "upcast_weights", "upcast weights"},
};

static inline enum use largest_use(const uint64_t uses[USES])
{
    enum use most = USE_OTHER;
    for (enum use use = 0; use < USES; use++)
        most = uses[use] > uses[most] ? use : most;
    return most;
}

/* What a stack's frames say, at any moment. */
struct stack_facts {
    bool is_read;
    uint8_t phase;
    bool is_workspace, is_cast, is_concatenation, is_foreach;
    bool is_for_left_factor; /* the gradient of x in x @ w, as a Linear computes it */
    unsigned traits;
};

/* What the rules ask of a tensor's shape. */
struct shape_facts {
    bool is_read, is_known;
    uint8_t rank;
    uint64_t dtype, length; /* of the first dimension */
    uint64_t key;           /* its shape_key */
};

/* For a caller that looks at many moments. Empty `stacks` when a frame gets its name. */
struct use_cache {
    VEC(struct stack_facts) stacks; /* both by id */
    VEC(struct shape_facts) shapes;
};

/* When the tensors are looked at. */
struct use_moment {
    const struct catalog *catalog;
    const struct steps *steps;
    const struct series *outer; /* up to date */
    uint64_t time;
    uint64_t working_since; /* as in struct evidence */
    bool in_backward;
    struct use_cache *cache; /* may be NULL */
};

/* All but `in_backward` and `cache`. */
struct use_moment use_moment_at(const struct catalog *catalog, const struct steps *steps,
                                const struct series *outer, uint64_t time);

/* What is concluded of one block. */
struct block_use {
    uint8_t kind;
    bool is_weight_sized; /* as large as some weight, and the weights are known */
};

/* Returns an array with an item for each block, which the caller frees. It ignores holders. */
struct block_use *uses_infer(const struct use_moment *moment, const block_list *blocks);
/* Some old tensors, such as those that a leak piles up, have one kind at this moment and at later
 * ones, and bear on no other's. uses_infer need not be given them. */
struct lone_rule {
    enum kind kind; /* KINDS if the site has none */
    uint64_t born_from, born_before;
    bool needs_no_label;
};

/* It holds for as long as the steps stay as they are. */
struct lone_rule lone_rule_of(const struct use_moment *moment, uint32_t stack);

static inline bool is_lone(const struct lone_rule *rule, const struct block *block)
{
    return block->born >= rule->born_from && block->born < rule->born_before &&
           (block->role == ROLE_TENSOR ? !block->holder : block->role == ROLE_DIRECT) &&
           !(block->flags & BLOCK_WEIGHT) && !(rule->needs_no_label && block->label);
}

/* Corrects an inferred kind by the block's holder. A role lasts, but that a tensor has none counts
 * only while the walk `is_current`. */
enum kind kind_by_holder(const struct catalog *catalog, enum kind inferred, uint32_t holder,
                         bool is_current);

bool is_blas_workspace(const struct catalog *catalog, uint32_t stack);
/* A convolution's, which comes straight from the allocator. If there is no room for it, PyTorch
 * tries cuDNN's next algorithm: see aten/src/ATen/native/cudnn/Conv_v8.cpp. */
bool is_cudnn_workspace(const struct catalog *catalog, uint32_t stack);
/* An optimizer makes its state once, and its temporaries in every step. */
bool makes_optimizer_temporaries(const struct catalog *catalog, const struct steps *steps,
                                 uint32_t stack, uint64_t time);
