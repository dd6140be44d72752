/* What a program is doing, as told by the frameworks' own Python frames. The user's names never
 * count. Native names arrive late, so nothing here depends on them. */
#pragma once

#include "core/stacks/frame.h"

/* The numbers are stored in checkpoints. */
enum phase {
    PHASE_PLAIN = 0,
    PHASE_SETUP = 1, /* building or moving a model */
    PHASE_FORWARD = 2,
    PHASE_BACKWARD = 3,
    PHASE_OPTIMIZER = 4,
    PHASE_LOAD = 5,
    PHASE_SAVE = 6,
    PHASE_BUCKETS = 7,   /* DistributedDataParallel's copy of the gradients */
    PHASE_WORKSPACE = 8, /* kept by PyTorch for cuBLAS; only native names tell */
    PHASES,
};

enum trait {
    TRAIT_NO_GRAD = 1, /* or it has no backward pass by its nature */
    TRAIT_GENERATION = 2,
    TRAIT_EVALUATION = 4,
    TRAIT_CHECKPOINTING = 8,
    TRAIT_COLLECTIVE = 16,
    TRAIT_PIPELINE = 32,
    TRAIT_SHARDED = 64,
    TRAIT_PRETRAINED = 128,
    TRAIT_DATA_PARALLEL = 256,
    TRAIT_COMPILED = 512,
};

/* The end of the name of a function that an optimizer calls to evaluate the model. */
#define CLOSURE "closure"

/* Sets a Python frame's phase and traits, once its names are known. */
void frame_interpret(struct frame *frame);
/* The end of a Python function's name that its meaning depends on, or NULL. */
const char *known_function_ending(const char *path, const char *function);
