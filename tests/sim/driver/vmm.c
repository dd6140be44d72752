/* Virtual memory management: addresses and memory are taken apart, then mapped to each other.
 *
 * cuMemCreate takes the memory. It goes back once every reference is released and every mapping
 * is gone, in either order. None of these calls needs a context. */
#include <search.h>
#include <stdlib.h>
#include <sys/mman.h>

#include "driver.h"

struct reservation {
    CUdeviceptr address;
    uint64_t bytes;
    struct reservation *next;
};

/* A handle is this object's address, so that handle values are reused too. */
struct backing {
    CUmemAllocationProp properties;
    struct device *device;
    uint64_t bytes, device_bytes; /* the second is 0 for host and imported memory */
    uint64_t *total;
    int references, mappings;
};

static struct reservation *reservations;
static void *backings;

static bool is_whole_pages(uint64_t bytes)
{
    return bytes > 0 && bytes % PAGE_BYTES == 0;
}

static int compare_pointers(const void *a, const void *b)
{
    return ((uintptr_t)a > (uintptr_t)b) - ((uintptr_t)a < (uintptr_t)b);
}

/* NULL unless the program still holds this handle. */
static struct backing *find_backing(CUmemGenericAllocationHandle handle)
{
    struct backing **found = tfind((void *)handle, &backings, compare_pointers);
    return found && (*found)->references > 0 ? *found : NULL;
}

static void free_if_unused(struct backing *backing)
{
    if (backing->references > 0 || backing->mappings > 0)
        return;
    *backing->total -= backing->bytes;
    ledger_give_back(backing->device->gpu, ACCOUNT_DEVICE, backing->device_bytes);
    tdelete(backing, &backings, compare_pointers);
    free(backing);
}

static bool is_reserved(CUdeviceptr address, uint64_t bytes)
{
    for (const struct reservation *area = reservations; area; area = area->next)
        if (address >= area->address && bytes <= area->bytes &&
            address - area->address <= area->bytes - bytes)
            return true;
    return false;
}

/* True if whole mappings cover exactly this span. */
static bool is_mapped(CUdeviceptr address, uint64_t bytes)
{
    uint64_t covered = 0;
    while (covered < bytes) {
        const struct range *range = range_starting_at(address + covered);
        if (!range || range->kind != RANGE_MAPPING)
            return false;
        covered += range->bytes;
    }
    return bytes > 0 && covered == bytes;
}

CUresult cuMemGetAllocationGranularity(size_t *bytes, const CUmemAllocationProp *properties,
                                       int option)
{
    (void)properties, (void)option;
    CUresult status = call_enter(__func__, NEEDS_INIT);
    if (!status)
        *bytes = PAGE_BYTES;
    return call_leave(status);
}

static CUresult reserve(CUdeviceptr *address, uint64_t bytes, uint64_t alignment)
{
    if (!address || !is_whole_pages(bytes) || (alignment & (alignment - 1)))
        return CUDA_ERROR_INVALID_VALUE;
    *address = addresses_map(bytes, alignment > PAGE_BYTES ? alignment : PAGE_BYTES);
    if (!*address)
        return CUDA_ERROR_OUT_OF_MEMORY;
    struct reservation *area = new_object(sizeof *area);
    *area = (struct reservation){*address, bytes, reservations};
    reservations = area;
    return CUDA_SUCCESS;
}

CUresult cuMemAddressReserve(CUdeviceptr *address, size_t bytes, size_t alignment, CUdeviceptr hint,
                             unsigned long long flags)
{
    (void)hint, (void)flags;
    CUresult status = call_enter(__func__, NEEDS_INIT);
    return call_leave(status ? status : reserve(address, bytes, alignment));
}

static CUresult unreserve(CUdeviceptr address, uint64_t bytes)
{
    struct reservation **link = &reservations;
    while (*link && (*link)->address != address)
        link = &(*link)->next;
    struct reservation *area = *link;
    if (!area || area->bytes != bytes || range_overlapping(address, bytes))
        return CUDA_ERROR_INVALID_VALUE;
    munmap((void *)address, bytes);
    *link = area->next;
    free(area);
    return CUDA_SUCCESS;
}

CUresult cuMemAddressFree(CUdeviceptr address, size_t bytes)
{
    CUresult status = call_enter(__func__, NEEDS_INIT);
    return call_leave(status ? status : unreserve(address, bytes));
}

static CUresult create(CUmemGenericAllocationHandle *handle, uint64_t bytes,
                       const CUmemAllocationProp *properties, bool imported)
{
    if (!handle || !properties || !is_whole_pages(bytes))
        return CUDA_ERROR_INVALID_VALUE;
    /* PyTorch probes for fabric handles, which most machines refuse. */
    if (properties->requestedHandleTypes & CU_MEM_HANDLE_TYPE_FABRIC)
        return CUDA_ERROR_NOT_PERMITTED;
    bool on_device = properties->location.type == CU_MEM_LOCATION_TYPE_DEVICE;
    struct device *device = device_of(on_device ? properties->location.id : 0);
    if (!device)
        return CUDA_ERROR_INVALID_DEVICE;
    uint64_t device_bytes = on_device && !imported ? bytes : 0;
    if (!ledger_take(device->gpu, ACCOUNT_DEVICE, device_bytes))
        return CUDA_ERROR_OUT_OF_MEMORY;
    uint64_t *total = imported    ? &device->totals.borrowed
                      : on_device ? &device->totals.vmm
                                  : &device->totals.host_vmm;
    *total += bytes;

    struct backing *backing = new_object(sizeof *backing);
    *backing = (struct backing){*properties, device, bytes, device_bytes, total, .references = 1};
    if (!tsearch(backing, &backings, compare_pointers))
        die("tsearch", "the host is out of memory");
    *handle = (uintptr_t)backing;
    return CUDA_SUCCESS;
}

CUresult vmm_create_borrowed(CUmemGenericAllocationHandle *handle, uint64_t bytes, int handle_types)
{
    CUmemAllocationProp properties = {.type = CU_MEM_ALLOCATION_TYPE_PINNED,
                                      .requestedHandleTypes = handle_types,
                                      .location = {CU_MEM_LOCATION_TYPE_DEVICE, 0}};
    return create(handle, bytes, &properties, true);
}

bool vmm_spans(CUmemGenericAllocationHandle handle, uint64_t offset, uint64_t bytes)
{
    const struct backing *backing = find_backing(handle);
    return backing && offset <= backing->bytes && bytes <= backing->bytes - offset;
}

CUresult cuMemCreate(CUmemGenericAllocationHandle *handle, size_t bytes,
                     const CUmemAllocationProp *properties, unsigned long long flags)
{
    (void)flags;
    CUresult status = call_enter(__func__, NEEDS_INIT);
    return call_leave(status ? status : create(handle, bytes, properties, false));
}

CUresult cuMemRelease(CUmemGenericAllocationHandle handle)
{
    CUresult status = call_enter(__func__, NEEDS_INIT);
    struct backing *backing = find_backing(handle);
    if (status || !backing)
        return call_leave(status ? status : CUDA_ERROR_INVALID_VALUE);
    backing->references--;
    free_if_unused(backing);
    return call_leave(CUDA_SUCCESS);
}

static CUresult map(CUdeviceptr address, uint64_t bytes, CUmemGenericAllocationHandle handle)
{
    struct backing *backing = find_backing(handle);
    if (!backing || !is_whole_pages(bytes) || bytes > backing->bytes || address % PAGE_BYTES ||
        !is_reserved(address, bytes) || range_overlapping(address, bytes))
        return CUDA_ERROR_INVALID_VALUE;
    range_add(RANGE_MAPPING, backing->device, address, bytes)->handle = handle;
    backing->mappings++;
    return CUDA_SUCCESS;
}

CUresult cuMemMap(CUdeviceptr address, size_t bytes, size_t offset,
                  CUmemGenericAllocationHandle handle, unsigned long long flags)
{
    if (offset || flags)
        return CUDA_ERROR_INVALID_VALUE;
    CUresult status = call_enter(__func__, NEEDS_INIT);
    return call_leave(status ? status : map(address, bytes, handle));
}

static CUresult unmap(CUdeviceptr address, uint64_t bytes)
{
    if (!is_mapped(address, bytes))
        return CUDA_ERROR_INVALID_VALUE;
    for (struct range *range; (range = range_overlapping(address, bytes));) {
        struct backing *backing = (struct backing *)range->handle;
        range_remove(range);
        backing->mappings--;
        free_if_unused(backing);
    }
    return CUDA_SUCCESS;
}

CUresult cuMemUnmap(CUdeviceptr address, size_t bytes)
{
    CUresult status = call_enter(__func__, NEEDS_INIT);
    return call_leave(status ? status : unmap(address, bytes));
}

CUresult cuMemSetAccess(CUdeviceptr address, size_t bytes, const CUmemAccessDesc *access,
                        size_t count)
{
    CUresult status = call_enter(__func__, NEEDS_INIT);
    if (!status && (!access || count == 0 || !is_mapped(address, bytes)))
        status = CUDA_ERROR_INVALID_VALUE;
    return call_leave(status);
}

CUresult cuMemRetainAllocationHandle(CUmemGenericAllocationHandle *handle, void *pointer)
{
    CUresult status = call_enter(__func__, NEEDS_INIT);
    const struct range *range = range_overlapping((uintptr_t)pointer, 1);
    if (status || !range || range->kind != RANGE_MAPPING)
        return call_leave(status ? status : CUDA_ERROR_INVALID_VALUE);
    ((struct backing *)range->handle)->references++;
    *handle = range->handle;
    return call_leave(CUDA_SUCCESS);
}

CUresult cuMemGetAllocationPropertiesFromHandle(CUmemAllocationProp *properties,
                                                CUmemGenericAllocationHandle handle)
{
    CUresult status = call_enter(__func__, NEEDS_INIT);
    const struct backing *backing = find_backing(handle);
    if (status || !backing)
        return call_leave(status ? status : CUDA_ERROR_INVALID_VALUE);
    *properties = backing->properties;
    return call_leave(CUDA_SUCCESS);
}

struct shared_backing {
    CUmemAllocationProp properties;
    uint64_t bytes;
};

CUresult cuMemExportToShareableHandle(void *file, CUmemGenericAllocationHandle handle, int type,
                                      unsigned long long flags)
{
    CUresult status = call_enter(__func__, NEEDS_INIT);
    const struct backing *backing = find_backing(handle);
    if (status || flags || !backing || !(backing->properties.requestedHandleTypes & type))
        return call_leave(status ? status : CUDA_ERROR_INVALID_VALUE);
    struct shared_backing shared = {backing->properties, backing->bytes};
    return call_leave(sharing_export(file, type, &shared, sizeof shared));
}

CUresult cuMemImportFromShareableHandle(CUmemGenericAllocationHandle *handle, void *file, int type)
{
    struct shared_backing shared;
    CUresult status = call_enter(__func__, NEEDS_INIT);
    if (!status)
        status = sharing_import(file, type, &shared, sizeof shared);
    return call_leave(status ? status : create(handle, shared.bytes, &shared.properties, true));
}
