/* A seeded random sequence of memory calls on every GPU. After each it prints what the program can
 * observe, and then the ledger.
 *
 * usage: sequence ROUTE SEED STEPS [WAY...] */
#include <errno.h>
#include <unistd.h>

#include "ledger_line.h"
#include "ways.h"

enum { SLOTS = 48, ERRNO_BEFORE = EXDEV };

static struct slot {
    const struct way *way; /* NULL while it is empty */
    struct block block;
} slots[SLOTS];

static int device;

static size_t below(size_t limit)
{
    return (size_t)lrand48() % limit;
}

static int keep_some_idle(void)
{
    uint64_t bytes = below(4) * 40 * MIB;
    return cuMemPoolSetAttribute(pools[device], CU_MEMPOOL_ATTR_RELEASE_THRESHOLD, &bytes);
}

/* Its blocks stay alive, and keep its memory. */
static int replace_pool(void)
{
    CUmemPoolProps properties = pool_on(device);
    bool by_runtime = below(2);
    int result = by_runtime ? CALL(cudaMemPoolDestroy, pools[device])
                            : CALL(cuMemPoolDestroy, pools[device]);
    if (!result)
        MUST(by_runtime ? CALL(cudaMemPoolCreate, &pools[device], &properties)
                        : CALL(cuMemPoolCreate, &pools[device], &properties));
    return result;
}

static int wait_for_event(void)
{
    CUevent event;
    MUST(cuEventCreate(&event, 0));
    MUST(CALL(cudaEventRecord, event, streams[device]));
    int result = below(2) ? CALL(cudaEventSynchronize, event) : CALL(cuEventSynchronize, event);
    MUST(cuEventDestroy_v2(event));
    return result;
}

static int free_inside_a_block(void)
{
    const struct slot *slot = &slots[below(SLOTS)];
    return CALL(cudaFree, (char *)slot->block.pointer + 1);
}

static int reset_device(void)
{
    MUST(below(2) ? CALL(cudaDeviceReset, ) : CALL(cuDevicePrimaryCtxReset_v2, device));
    for (struct slot *slot = slots; slot < slots + SLOTS; slot++)
        if (slot->way && slot->way->in_context && slot->block.device == device)
            slot->way = NULL;
    return CALL(cudaSetDevice, device);
}

/* What it takes there goes with the context. */
static int use_a_context_of_its_own(void)
{
    CUcontext context;
    int result = below(2) ? CALL(cuCtxCreate_v2, &context, 0, device)
                          : CALL(cuCtxCreate_v4, &context, NULL, 0, device);
    if (result)
        return result;
    for (int i = 0; i < 4 && !result; i++) {
        const struct way *way = &ways[below(WAY_COUNT)];
        if (way->in_context)
            result = way->take(&(struct block){.bytes = MIB, .device = device});
    }
    MUST(CALL(cuCtxDestroy_v2, context));
    return result;
}

/* Borrowed memory must leave its owner's block alone, and count for nothing. */
static int borrow_by_ipc(void)
{
    CUipcMemHandle handle;
    void *pointer;
    int result = cudaIpcGetMemHandle(&handle, slots[below(SLOTS)].block.pointer);
    if (!result)
        result = CALL(cudaIpcOpenMemHandle, &pointer, handle, 1);
    return result || below(2) ? result : CALL(cudaIpcCloseMemHandle, pointer);
}

static int borrow_a_handle(void)
{
    const int type = CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR;
    CUmemAllocationProp properties = {CU_MEM_ALLOCATION_TYPE_PINNED, type,
                                      .location = {CU_MEM_LOCATION_TYPE_DEVICE, device}};
    CUmemGenericAllocationHandle own, borrowed;
    CUdeviceptr address;
    int file, result = CALL(cuMemCreate, &own, PAGE, &properties, 0);
    if (result)
        return result;
    MUST(CALL(cuMemExportToShareableHandle, &file, own, type, 0));
    MUST(CALL(cuMemImportFromShareableHandle, &borrowed, (void *)(intptr_t)file, type));
    close(file);
    MUST(CALL(cuMemAddressReserve, &address, PAGE, 0, 0, 0));
    MUST(CALL(cuMemMap, address, PAGE, 0, borrowed, 0));
    return CALL(cuMemRelease, borrowed) | CALL(cuMemRelease, own);
}

/* clang-format off */
#define CHORES(X) \
    X(runtime_trim, CALL(cudaMemPoolTrimTo, pools[device], below(2) * 40 * MIB)) \
    X(driver_trim, CALL(cuMemPoolTrimTo, pools[device], 0)) \
    X(threshold, keep_some_idle()) \
    X(new_pool, replace_pool()) \
    X(device_synchronize, CALL(cudaDeviceSynchronize, )) \
    X(context_synchronize, CALL(cuCtxSynchronize, )) \
    X(runtime_synchronize, CALL(cudaStreamSynchronize, streams[below(gpu_count)])) \
    X(runtime_synchronize_ptsz, CALL(cudaStreamSynchronize_ptsz, NULL)) \
    X(driver_synchronize, CALL(cuStreamSynchronize, streams[below(gpu_count)])) \
    X(driver_synchronize_ptsz, CALL(cuStreamSynchronize_ptsz, NULL)) \
    X(event, wait_for_event()) \
    X(runtime_graph_trim, CALL(cudaDeviceGraphMemTrim, device)) \
    X(driver_graph_trim, CALL(cuDeviceGraphMemTrim, (int)below(gpu_count))) \
    X(bad_free, free_inside_a_block()) \
    X(null_free, CALL(cudaFree, NULL)) \
    X(empty_runtime_block, CALL(cudaMalloc, &(void *){0}, 0)) \
    X(empty_driver_block, CALL(cuMemAlloc_v2, &(CUdeviceptr){0}, 0)) \
    X(nowhere_to_put_it, CALL(cuMemAlloc_v2, NULL, MIB)) \
    X(read_last_error, cudaGetLastError()) \
    X(ipc, borrow_by_ipc()) \
    X(reset, reset_device()) \
    X(import, borrow_a_handle()) \
    X(own_context, use_a_context_of_its_own())
/* clang-format on */

/* The last ones hold memory between two of the ledger's lines. Naming ways leaves them out. */
enum { PASSING_CHORES = 2 };

#define DEFINE_CHORE(name, call)  \
    static int chore_##name(void) \
    {                             \
        return call;              \
    }
CHORES(DEFINE_CHORE)

#define CHORE_ROW(name, call) {#name, chore_##name},
static const struct chore {
    const char *name;
    int (*run)(void);
} chores[] = {CHORES(CHORE_ROW)};

static void print_outcome(const char *verb, const char *name, int result)
{
    int error = errno;
    printf("%s %s %d errno=%d last=%d\n", verb, name, result, error, cudaPeekAtLastError());
}

static void take(struct slot *slot, const struct way *way)
{
    slot->block =
        (struct block){.bytes = (1 + below(1 << (4 + below(13)))) * KIB, .device = device};
    int result = way->take(&slot->block);
    slot->way = result ? NULL : way;
    print_outcome("take", way->name, result);
}

static void give_back(struct slot *slot)
{
    int result = slot->way->give_back(&slot->block);
    print_outcome("give", slot->way->name, result);
    if (!result && slot->block.step == 0)
        slot->way = NULL;
}

int main(int argc, char **argv)
{
    route = argv[1];
    srand48(atol(argv[2]));
    size_t chore_count = sizeof chores / sizeof *chores - (argc > 4 ? PASSING_CHORES : 0);
    set_up_devices();
    for (long step = 0; step < atol(argv[3]); step++) {
        device = (int)below(gpu_count);
        MUST(cuCtxSetCurrent(contexts[device]));
        struct slot *slot = &slots[below(SLOTS)];
        errno = ERRNO_BEFORE;
        if (step > 0 && below(4) == 0) {
            const struct chore *chore = &chores[below(chore_count)];
            print_outcome("do", chore->name, chore->run());
        } else if (slot->way) {
            give_back(slot);
        } else {
            take(slot, argc > 4 ? way_named(argv[4 + below(argc - 4)]) : &ways[below(WAY_COUNT)]);
        }
        print_ledger(cusim_ledger, gpu_count);
    }
    return 0;
}
