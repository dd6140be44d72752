/* Multicast objects. One is a handle that can be mapped and owns no memory. Bindings are checked
 * and not kept. */
#include "driver.h"

static CUresult enter_object(const char *function, CUmemGenericAllocationHandle object,
                             uint64_t offset, uint64_t bytes)
{
    CUresult status = call_enter(function, NEEDS_INIT);
    return !status && !vmm_spans(object, offset, bytes) ? CUDA_ERROR_INVALID_VALUE : status;
}

CUresult cuMulticastGetGranularity(size_t *bytes, const CUmulticastObjectProp *properties,
                                   int option)
{
    (void)properties;
    return cuMemGetAllocationGranularity(bytes, NULL, option);
}

CUresult cuMulticastCreate(CUmemGenericAllocationHandle *object,
                           const CUmulticastObjectProp *properties)
{
    CUresult status = call_enter(__func__, NEEDS_INIT);
    if (status || !properties || properties->numDevices == 0)
        return call_leave(status ? status : CUDA_ERROR_INVALID_VALUE);
    return call_leave(vmm_create_borrowed(object, properties->size, (int)properties->handleTypes));
}

CUresult cuMulticastAddDevice(CUmemGenericAllocationHandle object, CUdevice device)
{
    CUresult status = enter_object(__func__, object, 0, 0);
    return call_leave(!status && !device_of(device) ? CUDA_ERROR_INVALID_DEVICE : status);
}

CUresult cuMulticastBindMem(CUmemGenericAllocationHandle object, size_t offset,
                            CUmemGenericAllocationHandle memory, size_t memory_offset, size_t bytes,
                            unsigned long long flags)
{
    CUresult status = enter_object(__func__, object, offset, bytes);
    if (!status && (flags || !vmm_spans(memory, memory_offset, bytes)))
        status = CUDA_ERROR_INVALID_VALUE;
    return call_leave(status);
}

CUresult cuMulticastBindAddr(CUmemGenericAllocationHandle object, size_t offset,
                             CUdeviceptr address, size_t bytes, unsigned long long flags)
{
    CUresult status = enter_object(__func__, object, offset, bytes);
    if (!status && (flags || !range_overlapping(address, 1)))
        status = CUDA_ERROR_INVALID_VALUE;
    return call_leave(status);
}

CUresult cuMulticastUnbind(CUmemGenericAllocationHandle object, CUdevice device, size_t offset,
                           size_t bytes)
{
    CUresult status = enter_object(__func__, object, offset, bytes);
    return call_leave(!status && !device_of(device) ? CUDA_ERROR_INVALID_DEVICE : status);
}
