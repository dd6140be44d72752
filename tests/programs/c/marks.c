/* Marks steps and ranges, some of them before the first allocation, and fails in the third step. */
#include "cuda_api.h"
#include "cutrace.h"

#include <stdio.h>

enum { MIB = 1 << 20 };

int main(void)
{
    void *weights, *batch;
    errno = EDOM;
    cutrace_range_pop();
    cutrace_range_push("gone before the trace");
    cutrace_range_pop();
    cutrace_dump();
    cutrace_range_push("train");
    cutrace_step();
    printf("errno %d, dlerror %s\n", errno, dlerror() ? "set" : "clear");
    cudaMalloc(&weights, 10 * MIB);
    for (size_t step = 2; step <= 3; step++) {
        cutrace_step();
        cutrace_range_push("forward");
        cudaMalloc(&batch, step * MIB);
        if (step == 2)
            cutrace_dump();
        else
            printf("%d\n", cudaMalloc(&weights, (size_t)1 << 50));
        cutrace_range_pop();
        cudaFree(batch);
        cutrace_range_push("\x1b[2Jupdate");
        cutrace_range_pop();
    }
    return 0;
}
