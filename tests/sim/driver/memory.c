/* Direct, managed and pinned allocations, pointer queries, and copies. */
#include <string.h>

#include "driver.h"

enum {
    PITCH_ALIGNMENT = 512,
    /* Enough for the shapes and counts that programs read back; more would cost host memory. */
    LARGEST_REAL_COPY = 64 << 10,
};

static uint64_t *total_of(struct device *device, enum range_kind kind)
{
    switch (kind) {
    case RANGE_DIRECT:
        return &device->totals.direct;
    case RANGE_MANAGED:
        return &device->totals.managed;
    case RANGE_PINNED:
        return &device->totals.pinned;
    case RANGE_REGISTERED:
        return &device->totals.registered;
    default:
        return &device->totals.borrowed;
    }
}

/* Above 1 MiB a block has its pages to itself. */
static uint64_t rounding_of(enum range_kind kind, uint64_t bytes)
{
    return kind == RANGE_DIRECT && bytes > MIB ? -bytes % PAGE_BYTES : 0;
}

static void adopt(struct range *range)
{
    range->context = context_current();
    *total_of(range->device, range->kind) += range->bytes;
    range->device->totals.rounding += rounding_of(range->kind, range->bytes);
}

static enum account account_of(enum range_kind kind)
{
    return kind == RANGE_DIRECT ? ACCOUNT_DEVICE : ACCOUNT_HOST;
}

/* What a block takes of the capacity. Managed memory can be evicted to the host, unless the host's
 * memory is the GPU's. */
static uint64_t charge_of(enum range_kind kind, uint64_t bytes)
{
    if (kind == RANGE_DIRECT)
        return larger(bytes, bytes + rounding_of(kind, bytes)); /* the sum can overflow */
    return settings()->integrated && (kind == RANGE_MANAGED || kind == RANGE_PINNED) ? bytes : 0;
}

static CUresult allocate(enum range_kind kind, CUdeviceptr *address, uint64_t bytes)
{
    if (!address || bytes == 0)
        return CUDA_ERROR_INVALID_VALUE;
    struct device *device = context_current()->device;
    uint64_t charge = charge_of(kind, bytes);
    if (!ledger_take(device->gpu, account_of(kind), charge))
        return CUDA_ERROR_OUT_OF_MEMORY;
    struct range *range = range_allocate(kind, device, bytes);
    if (!range) {
        ledger_give_back(device->gpu, account_of(kind), charge);
        return CUDA_ERROR_OUT_OF_MEMORY;
    }
    adopt(range);
    range->written = kind != RANGE_DIRECT; /* the program writes those behind our back */
    *address = range->address;
    return CUDA_SUCCESS;
}

void memory_release(struct range *range)
{
    *total_of(range->device, range->kind) -= range->bytes;
    range->device->totals.rounding -= rounding_of(range->kind, range->bytes);
    ledger_give_back(range->device->gpu, account_of(range->kind),
                     charge_of(range->kind, range->bytes));
    range_remove(range);
}

static CUresult release_host(void *pointer, enum range_kind kind)
{
    struct range *range = range_starting_at((uintptr_t)pointer);
    if (!range || range->kind != kind)
        return CUDA_ERROR_INVALID_VALUE;
    memory_release(range);
    return CUDA_SUCCESS;
}

CUresult memory_free(CUdeviceptr address)
{
    struct range *range = range_starting_at(address);
    if (!range)
        return address ? CUDA_ERROR_INVALID_VALUE : CUDA_SUCCESS;
    switch (range->kind) {
    case RANGE_GRAPH:
        return graph_free(range);
    case RANGE_POOL:
        pool_free(range);
        return CUDA_SUCCESS;
    case RANGE_DIRECT:
    case RANGE_MANAGED:
    case RANGE_IMPORTED:
        memory_release(range);
        return CUDA_SUCCESS;
    default:
        return CUDA_ERROR_INVALID_VALUE;
    }
}

void memory_drop_context(CUcontext context)
{
    for (struct range *range = range_first(), *next; range; range = next) {
        next = range->next;
        if (range->context == context)
            memory_release(range);
    }
}

CUresult cuMemGetInfo_v2(size_t *free_bytes, size_t *total_bytes)
{
    CUresult status = call_enter(__func__, NEEDS_CONTEXT);
    if (!status && free_bytes)
        *free_bytes = ledger_free_bytes(context_current()->device->gpu);
    if (!status && total_bytes)
        *total_bytes = settings()->capacity;
    return call_leave(status);
}

CUresult cuMemAlloc_v2(CUdeviceptr *address, size_t bytes)
{
    CUresult status = call_enter(__func__, NEEDS_CONTEXT | NEEDS_NO_CAPTURE);
    return call_leave(status ? status : allocate(RANGE_DIRECT, address, bytes));
}

CUresult cuMemAllocPitch_v2(CUdeviceptr *address, size_t *pitch, size_t width, size_t rows,
                            unsigned element_bytes)
{
    size_t padded = round_up(width, PITCH_ALIGNMENT), bytes;
    if (!pitch || element_bytes == 0 || __builtin_mul_overflow(padded, rows, &bytes))
        return CUDA_ERROR_INVALID_VALUE;
    CUresult status = call_enter(__func__, NEEDS_CONTEXT | NEEDS_NO_CAPTURE);
    if (!status)
        status = allocate(RANGE_DIRECT, address, bytes);
    if (!status)
        *pitch = padded;
    return call_leave(status);
}

CUresult cuMemAllocManaged(CUdeviceptr *address, size_t bytes, unsigned flags)
{
    (void)flags;
    CUresult status = call_enter(__func__, NEEDS_CONTEXT | NEEDS_NO_CAPTURE);
    return call_leave(status ? status : allocate(RANGE_MANAGED, address, bytes));
}

CUresult cuMemFree_v2(CUdeviceptr address)
{
    CUresult status = call_enter(__func__, NEEDS_CONTEXT | NEEDS_NO_CAPTURE);
    return call_leave(status ? status : memory_free(address));
}

static CUresult allocate_pinned(const char *function, void **pointer, size_t bytes)
{
    CUdeviceptr address = 0;
    CUresult status = call_enter(function, NEEDS_CONTEXT | NEEDS_NO_CAPTURE);
    if (!status && bytes)
        status = allocate(RANGE_PINNED, &address, bytes);
    if (!status)
        *pointer = (void *)address;
    return call_leave(status);
}

CUresult cuMemHostAlloc(void **pointer, size_t bytes, unsigned flags)
{
    (void)flags;
    return allocate_pinned(__func__, pointer, bytes);
}

CUresult cuMemAllocHost_v2(void **pointer, size_t bytes)
{
    return allocate_pinned(__func__, pointer, bytes);
}

CUresult cuMemFreeHost(void *pointer)
{
    CUresult status = call_enter(__func__, NEEDS_CONTEXT | NEEDS_NO_CAPTURE);
    return call_leave(status || !pointer ? status : release_host(pointer, RANGE_PINNED));
}

CUresult cuMemHostRegister_v2(void *pointer, size_t bytes, unsigned flags)
{
    (void)flags;
    CUresult status = call_enter(__func__, NEEDS_CONTEXT);
    if (!status && (!pointer || bytes == 0 || range_overlapping((uintptr_t)pointer, bytes)))
        status = CUDA_ERROR_INVALID_VALUE;
    if (!status)
        adopt(range_add(RANGE_REGISTERED, context_current()->device, (uintptr_t)pointer, bytes));
    return call_leave(status);
}

CUresult cuMemHostUnregister(void *pointer)
{
    CUresult status = call_enter(__func__, NEEDS_CONTEXT);
    return call_leave(status ? status : release_host(pointer, RANGE_REGISTERED));
}

static bool is_on_device(const struct range *range)
{
    if (range->kind == RANGE_POOL)
        return !pool_is_on_host(range->pool);
    return range->kind != RANGE_PINNED && range->kind != RANGE_REGISTERED;
}

static CUresult describe_pointer(void *value, int attribute, CUdeviceptr address)
{
    const struct range *range = range_overlapping(address, 1);
    if (!range || !value)
        return CUDA_ERROR_INVALID_VALUE;
    switch (attribute) {
    case CU_POINTER_ATTRIBUTE_CONTEXT:
        *(CUcontext *)value = range->context;
        break;
    case CU_POINTER_ATTRIBUTE_MEMORY_TYPE:
        *(unsigned *)value = is_on_device(range) ? CU_MEMORYTYPE_DEVICE : CU_MEMORYTYPE_HOST;
        break;
    case CU_POINTER_ATTRIBUTE_DEVICE_POINTER:
        *(CUdeviceptr *)value = address;
        break;
    case CU_POINTER_ATTRIBUTE_IS_MANAGED:
        *(unsigned *)value = range->kind == RANGE_MANAGED;
        break;
    case CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL:
        *(int *)value = range->device->ordinal;
        break;
    case CU_POINTER_ATTRIBUTE_RANGE_START_ADDR:
        *(CUdeviceptr *)value = range->address;
        break;
    case CU_POINTER_ATTRIBUTE_RANGE_SIZE:
        *(size_t *)value = range->bytes;
        break;
    case CU_POINTER_ATTRIBUTE_MEMPOOL_HANDLE:
        *(CUmemoryPool *)value = range->pool;
        break;
    default:
        return CUDA_ERROR_INVALID_VALUE;
    }
    return CUDA_SUCCESS;
}

CUresult cuPointerGetAttribute(void *value, int attribute, CUdeviceptr address)
{
    CUresult status = call_enter(__func__, NEEDS_INIT);
    return call_leave(status ? status : describe_pointer(value, attribute, address));
}

CUresult cuMemGetAddressRange_v2(CUdeviceptr *start, size_t *bytes, CUdeviceptr address)
{
    CUresult status = call_enter(__func__, NEEDS_CONTEXT);
    const struct range *range = status ? NULL : range_overlapping(address, 1);
    if (range && start)
        *start = range->address;
    if (range && bytes)
        *bytes = range->bytes;
    return call_leave(status || range ? status : CUDA_ERROR_NOT_FOUND);
}

/* Says whether a write is small enough to carry out, and if so notes it for the free. */
static bool admit_write(CUdeviceptr to, size_t bytes)
{
    if (bytes == 0 || bytes > LARGEST_REAL_COPY)
        return false;
    struct range *range = range_overlapping(to, 1);
    if (range)
        range->written = true;
    return true;
}

CUresult cuMemcpyAsync(CUdeviceptr to, CUdeviceptr from, size_t bytes, CUstream stream)
{
    CUresult status = stream_enter(__func__, &stream);
    if (!status && admit_write(to, bytes))
        memmove((void *)to, (const void *)from, bytes);
    return call_leave(status);
}

CUresult cuMemsetD8Async(CUdeviceptr to, unsigned char value, size_t bytes, CUstream stream)
{
    CUresult status = stream_enter(__func__, &stream);
    if (!status && admit_write(to, bytes))
        memset((void *)to, value, bytes);
    return call_leave(status);
}
