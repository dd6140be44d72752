/* Takes one block in each of several ways, and prints "BYTES FUNCTION FILE LINE" for each. The
 * tests also compile it with other flags. */
#include "cuda_api.h"

#include <stdio.h>
#include <stdlib.h>

#define TELL(bytes) printf("%d %s %s %d\n", bytes, __func__, __FILE__, __LINE__)
#define TAKE(bytes) (TELL(bytes), cudaMalloc(&block, bytes) ? abort() : (void)0)
#define TAKE_BY_HEADER(bytes) (TELL(bytes), from_header(bytes))

static void *block;

static inline __attribute__((always_inline)) void from_header(size_t bytes);

static inline __attribute__((always_inline)) void inlined(void)
{
    TAKE(3072);
}

static __attribute__((noinline)) void called(void)
{
    TAKE(2048);
    inlined();
}

int main(void)
{
    TAKE(1024);
    called();
    TAKE_BY_HEADER(4096);
    return 0;
}

#line 1 "/usr/local/cuda/include/cuda_runtime.h"
static inline __attribute__((always_inline)) void from_header(size_t bytes)
{
    if (cudaMalloc(&block, bytes))
        abort();
}
