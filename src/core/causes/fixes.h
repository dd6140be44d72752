/* Every fix that a report can advise, and its words for each framework. */
#pragma once

#include "base/text.h"

/* The constant, the id, and whether the fix is drastic: it changes what the job computes, slows it
 * many times over, or takes more GPUs. Those rank below cheaper ones that save far less. */
#define FIXES(X)                                            \
    X(SMALLER_BATCH, "smaller-batch", false)                \
    X(SMALLER_CALL, "smaller-batch", false)                 \
    X(SHORTER_INPUTS, "shorter-inputs", true)               \
    X(CHECKPOINTING, "checkpointing", false)                \
    X(TRAIN_MODE, "train-mode", false)                      \
    X(AUTOCAST, "autocast", false)                          \
    X(HALF_PRECISION, "half-precision", false)              \
    X(SINGLE_PRECISION, "single-precision", false)          \
    X(QUANTIZE, "quantize", true)                           \
    X(OFFLOAD_WEIGHTS, "offload-weights", true)             \
    X(SHARD, "shard", false)                                \
    X(SHARD_ON_MORE_GPUS, "shard", true)                    \
    X(MORE_SHARDS, "more-shards", true)                     \
    X(SHARD_LAYERS, "shard-layers", false)                  \
    X(GATHER_ON_CPU, "gather-on-cpu", false)                \
    X(RESHARD, "reshard", false)                            \
    X(SYNC_GRADIENTS, "sync-gradients", false)              \
    X(SMALL_OPTIMIZER, "8bit-optimizer", false)             \
    X(FUSED_OPTIMIZER, "fused-optimizer", false)            \
    X(ADAPTERS, "adapters", true)                           \
    X(CLEAR_GRADIENTS, "clear-gradients", false)            \
    X(BUCKET_VIEWS, "bucket-views", false)                  \
    X(NO_BUCKETS, "no-buckets", false)                      \
    X(SHORTER_HISTORY, "shorter-history", false)            \
    X(RELEASE_OPTIMIZER, "release-optimizer", false)        \
    X(GATHER_LESS, "gather-less", false)                    \
    X(SHORTER_CALL, "shorter-inputs", false)                \
    X(CHUNK, "chunk", false)                                \
    X(TILE, "tile", false)                                  \
    X(FUSED_ATTENTION, "fused-attention", false)            \
    X(CHUNKED_LOSS, "chunked-loss", false)                  \
    X(LAST_LOGITS, "last-logits", false)                    \
    X(CHECK_SHAPES, "check-shapes", false)                  \
    X(NO_GRAD, "no-grad", false)                            \
    X(NO_CACHE, "no-cache", false)                          \
    X(FEWER_SEQUENCES, "fewer-sequences", false)            \
    X(FEWER_TOKENS, "fewer-tokens", false)                  \
    X(OFFLOAD_CACHE, "offload-cache", true)                 \
    X(NO_LAYER_OUTPUTS, "no-layer-outputs", false)          \
    X(KEEP_DTYPE, "keep-dtype", false)                      \
    X(AUTOCAST_CACHE, "autocast-cache", false)              \
    X(COPY_ON_CPU, "copy-on-cpu", false)                    \
    X(OFFLOAD_MODEL, "offload-model", false)                \
    X(OFFLOAD_BETWEEN_CALLS, "offload-between-calls", true) \
    X(RELEASE, "release", false)                            \
    X(RELEASE_MODELS, "release", false)                     \
    X(RELEASE_RESULTS, "release", false)                    \
    X(RELEASE_ATTEMPT, "release", false)                    \
    X(FREE_BLOCKS, "release", false)                        \
    X(DETACH, "detach", false)                              \
    X(DETACH_GRADIENTS, "detach", false)                    \
    X(CLONE, "clone", false)                                \
    X(BOUND_CACHE, "bound-cache", false)                    \
    X(COLLECT, "collect", false)                            \
    X(REDUCE_RESULTS, "reduce-results", false)              \
    X(RESULTS_ON_CPU, "results-on-cpu", false)              \
    X(RETRY_OUTSIDE, "retry-outside", false)                \
    X(DROP_TRACEBACK, "drop-traceback", false)              \
    X(LOAD_ON_CPU, "load-on-cpu", false)                    \
    X(SAVE_ON_CPU, "save-on-cpu", false)                    \
    X(BACKWARD_SOONER, "backward-sooner", false)            \
    X(CAP_INPUTS, "cap-inputs", false)                      \
    X(DATA_ON_CPU, "data-on-cpu", false)                    \
    X(SMALLER_BUFFER, "smaller-buffer", false)              \
    X(SMALLER_LAYER, "smaller-layer", false)                \
    X(HOLD_LESS, "hold-less", true)                         \
    X(EXPANDABLE_SEGMENTS, "expandable-segments", false)    \
    X(EXPAND_AND_EMPTY, "expandable-segments", false)       \
    X(ALLOCATE_EARLY, "allocate-early", false)              \
    X(WHATIF, "whatif", false)                              \
    X(EMPTY_CACHE, "empty-cache", false)                    \
    X(START_EARLY, "start-early", false)                    \
    X(LEAVE_ROOM, "leave-room", false)                      \
    X(FREE_BEFORE_WAKING, "free-before-waking", false)      \
    X(WAIT_FOR_STREAM, "wait-for-stream", false)            \
    X(FEWER_COLLECTIVES, "fewer-collectives", false)        \
    X(FEWER_GRAPHS, "fewer-graphs", false)                  \
    X(RUN_EAGERLY, "run-eagerly", false)                    \
    X(SMALLER_POOL, "smaller-pool", false)                  \
    X(FEWER_GROUPS, "fewer-groups", false)                  \
    X(FEWER_PLANS, "fewer-plans", false)                    \
    X(FREE_LIBRARY, "free-library", false)                  \
    X(LAZY_LOADING, "lazy-loading", false)                  \
    X(LARGER_BLOCKS, "larger-blocks", false)                \
    X(IDLE_GPU, "idle-gpu", false)                          \
    X(SET_DEVICE, "set-device", false)                      \
    X(FEWER_RANKS, "fewer-ranks", false)                    \
    X(LESS_SHARED, "less-shared", false)                    \
    X(DROP_PAGE_CACHE, "drop-page-cache", false)            \
    X(LESS_ON_HOST, "less-on-host", false)                  \
    X(RAISE_HOST_LIMIT, "raise-host-limit", false)          \
    X(PIN_LESS, "pin-less", false)                          \
    X(RAISE_FRACTION, "raise-fraction", false)              \
    X(FIND_LIMIT, "find-limit", false)                      \
    X(LIFT_ADDRESS_LIMIT, "lift-address-limit", false)      \
    X(RAISE_MPS_LIMIT, "raise-mps-limit", false)            \
    X(UPDATE_WSL, "update-wsl", false)                      \
    X(LARGER_PROFILE, "larger-profile", false)              \
    X(CHECK_LOCAL_MEMORY, "check-local-memory", false)      \
    X(CHECK_RANKS, "check-ranks", false)

/* IPython keeps the last error in several places, which differ by release. All share the first
 * entry of its traceback, so cutting off the rest, and the errors that led to it, frees every
 * frame. traceback.clear_frames() does not: printing the error has copied each frame's variables.
 * The failed attempt has also left the cache so full that a kernel which loads next could fail. */
#define DROP_TRACEBACK_LINE                                                           \
    "import gc, sys, torch; sys.last_traceback.tb_next = sys.last_value.__cause__ = " \
    "sys.last_value.__context__ = None; gc.collect(); torch.cuda.empty_cache()"

#define FIX_CONSTANT(name, id, is_drastic) FIX_##name,
enum fix_kind { FIXES(FIX_CONSTANT) FIX_KINDS };

const char *fix_id(enum fix_kind kind);
bool fix_is_drastic(enum fix_kind kind);
/* Appends the fix's words for these terms. `name` may be NULL or empty. */
void text_fix(struct text *out, enum fix_kind kind, unsigned terms, const struct text *name);
