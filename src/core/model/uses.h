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

/* When the tensors are looked at. */
struct use_moment {
    const struct catalog *catalog;
    const struct steps *steps;
    const struct series *outer; /* up to date */
    uint64_t time;
    uint64_t working_since; /* as in struct evidence */
    bool in_backward;
};

/* What is concluded of one block. */
struct block_use {
    uint8_t kind;
    bool is_weight_sized; /* as large as some weight, and the weights are known */
};

/* Returns an array with an item for each block, which the caller frees. It ignores holders. */
struct block_use *uses_infer(const struct use_moment *moment, const block_list *blocks);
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
