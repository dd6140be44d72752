/* A library that uses the runtime. It is built once for each way to link one. */
#include <stdlib.h>

#include "../c/probe.h"
#include "cuda_api.h"

static void *kept;

void take(const char *bytes)
{
    printf("cudaMalloc %d\n", cudaMalloc(&kept, atol(bytes)));
}

void take_async(const char *bytes)
{
    void *block;
    printf("cudaMallocAsync %d\n", cudaMallocAsync(&block, atol(bytes), NULL));
}

/* The last error shows which runtime the failed call went to. */
void fail(const char *label)
{
    int version = 0, result = cudaFree(&version);
    cudaRuntimeGetVersion(&version);
    printf("%s: runtime %d gave %d and keeps %d\n", label, version, result, cudaGetLastError());
}

void take_by_scope(const char *bytes)
{
    __typeof__(cudaMalloc) *function = dlsym(RTLD_DEFAULT, "cudaMalloc");
    void *block;
    printf("by scope %d\n", function(&block, atol(bytes)));
#ifndef UNDERLINKED /* an address cannot be bound lazily */
    printf("same function: %d\n", function == cudaMalloc);
#endif
}

void take_by_handle(const char *bytes)
{
    void *driver = dlopen("libcuda.so.1", RTLD_NOW);
    __typeof__(cuMemAlloc_v2) *function = dlsym(driver, "cuMemAlloc_v2");
    CUdeviceptr block;
    cudaFree(NULL);
    printf("by handle %d\n", function(&block, atol(bytes)));
}

void take_in_a_tail_call(const char *bytes)
{
    static void *block;
    cudaMalloc(&block, atol(bytes));
}

/* The runtime must be started already, or it would use the loader itself. */
void take_while_an_error_waits(const char *bytes)
{
    void *block;
    if (dlopen("libmissing.so", RTLD_NOW))
        return;
    cudaMalloc(&block, atol(bytes));
    const char *message = dlerror();
    cudaMalloc(&block, atol(bytes));
    printf("%s\n", message ? message : "no error");
}

void probe(const char *name)
{
    probe_scopes(name);
}

__attribute__((destructor)) static void give_back(void)
{
    if (kept && getenv("FREE_AT_UNLOAD"))
        printf("cudaFree %d\n", cudaFree(kept));
}
