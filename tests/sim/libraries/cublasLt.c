/* cuBLASLt: every product has exactly one algorithm, which needs no workspace. */
#include <string.h>

#include "../runtime/versions.h"

enum { HEURISTIC_RESULT_BYTES = 96 };

size_t cublasLtGetVersion(void)
{
    return CUSIM_RUNTIME_VERSION * 10;
}

int cublasLtMatmulAlgoGetHeuristic(void *handle, void *operation, void *a, void *b, void *c,
                                   void *d, void *preference, int room, void *results, int *count)
{
    (void)handle, (void)operation, (void)a, (void)b, (void)c, (void)d, (void)preference;
    *count = room > 0;
    memset(results, 0, *count * HEURISTIC_RESULT_BYTES);
    return 0;
}
