/* Ids differ from run to run. These keys are equal for the same stack in two runs of a program. */
#pragma once

#include "core/stacks/catalog.h"

struct stack_keys {
    uint64_t whole;
    uint64_t python; /* the same even if PyTorch chose another kernel */
};

struct stack_keys stack_keys_of(const struct catalog *catalog, uint32_t stack);
