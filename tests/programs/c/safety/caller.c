/* A library that reaches CUDA by the route that the program names. Each route has a first part,
 * which may use the loader, and a second, which does not. */
#include "../safety_tensors.h"

#define TOO_MUCH ((size_t)1 << 40)

static CUcontext context;
static __typeof__(cuGetProcAddress_v2) *look_up;

void linked_prepare(void)
{
    MUST(cuInit(0) == 0 && cuDevicePrimaryCtxRetain(&context, 0) == 0);
}

void linked_call(void)
{
    CUdeviceptr address;
    MUST(cuCtxSetCurrent(context) == 0 && cuMemAlloc_v2(&address, LONE_BYTES) == 0);
}

void looked_up_prepare(void)
{
    MUST(look_up = dlsym(dlopen("libcuda.so.1", RTLD_NOW), "cuGetProcAddress_v2"));
    linked_prepare();
}

/* As a runtime loads a kernel at its first launch. */
void looked_up_call(void)
{
    __typeof__(cuModuleLoadData) *load;
    __typeof__(cuMemAlloc_v2) *take;
    CUmodule module;
    CUdeviceptr address;
    MUST(look_up("cuModuleLoadData", (void **)&load, 12000, 0, NULL) == 0);
    MUST(look_up("cuMemAlloc", (void **)&take, 12000, 0, NULL) == 0);
    MUST(cuCtxSetCurrent(context) == 0);
    printf("%d\n", load(&module, "code"));
    MUST(take(&address, LONE_BYTES) == 0);
}

void runtime_prepare(void)
{
    MUST(cudaSetDevice(0) == 0 && cudaGetLastError() == 0);
}

void runtime_call(void)
{
    void *function;
    MUST(cudaGetDriverEntryPoint("cuMemAlloc", &function, 0, NULL) == 0);
    release(allocate(512));
    MUST(allocate(LONE_BYTES));
}

void tensor_prepare(void)
{
    load_reporter();
    runtime_prepare();
}

void tensor_call(void)
{
    void *segment = allocate(LONE_BYTES);
    report_lone_tensor(segment, 1);
    report_lone_tensor(segment, -1);
    report_lone_tensor(segment, 1);
    MUST(segment);
}

void failing_prepare(void)
{
    runtime_prepare();
}

static void *do_nothing(void *unused)
{
    return unused;
}

void failing_call(void)
{
    void *block = allocate(LONE_BYTES);
    printf("%d\n", cudaMalloc(&block, TOO_MUCH));
    /* The recorder's own threads must have left the loader in a state that allows this. */
    pthread_join(start_thread(do_nothing, 0), NULL);
}

void caller_print_ledger(void)
{
    print_ledger();
}
