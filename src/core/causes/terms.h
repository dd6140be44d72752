/* The frameworks and circumstances that decide how a fix is worded. */
#pragma once

#include "core/stacks/catalog.h"

enum term {
    /* From the frames of a stack. */
    IN_TRAINER = 1 << 0, /* of transformers */
    IN_EVALUATION = 1 << 1,
    IN_TRANSFORMERS = 1 << 2,
    IN_GENERATE = 1 << 3,
    IN_DIFFUSERS = 1 << 4,
    IN_PIPELINE = 1 << 5, /* of diffusers */
    IN_AUTOENCODER = 1 << 6,
    IN_LIGHTNING = 1 << 7,
    IN_TIMM = 1 << 8,
    IN_SENTENCE_TRANSFORMERS = 1 << 9,
    IN_PEFT = 1 << 10,
    IN_FSDP1 = 1 << 11,
    IN_FSDP2 = 1 << 12,
    IN_VLLM = 1 << 13,
    IN_ADAM = 1 << 14,
    IN_ZERO_OPTIMIZER = 1 << 15,
    IN_LBFGS = 1 << 16,
    IN_GATHER = 1 << 17, /* of DataParallel */
    IN_ACCELERATE = 1 << 18,
    IN_WORKER = 1 << 19,   /* of concurrent.futures */
    IN_DEEPCOPY = 1 << 20, /* of a parameter */
    IN_NOTEBOOK = 1 << 21,
    /* From other facts. */
    IN_TRAINING = 1 << 22,
    IN_MATH_ATTENTION = 1 << 23,
    IN_DOUBT = 1 << 24,  /* the fix is right only if the user confirms what the trace cannot */
    WITH_NAME = 1 << 25, /* there is something to put for the $ */
};

unsigned terms_of(const struct catalog *catalog, uint32_t stack);
