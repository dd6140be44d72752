/* What a line of Inductor's generated code allocates for. No operator is on such a stack, since the
 * code makes empty buffers and hands them to kernels, but its comments name each kernel's. */
#pragma once

#include "base/memory.h"

/* "aten::mul aten::silu", valid until the next call; NULL if the file does not say, or is none of
 * Inductor's. For one thread at a time. */
const char *inductor_operators(const char *file, uint64_t line);
