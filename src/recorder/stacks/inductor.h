/* What a line of Inductor's generated code allocates for. No operator is on such a stack, since the
 * code makes empty buffers and hands them to kernels, but its comments name each kernel's. */
#pragma once

#include "base/memory.h"

/* "aten::mul aten::silu", valid until the next call; NULL if the file does not say, or is none of
 * Inductor's. For one thread at a time. */
const char *inductor_operators(const char *file, uint64_t line);

struct kernel_lines {
    uint32_t previous, own;
};

/* The lines that call the kernel which `line` allocates for, and the kernel before it. Both are 0
 * if that is unknown, or if the file's lines are not those that Inductor's own map counts. */
struct kernel_lines inductor_kernel(const char *file, uint64_t line);
