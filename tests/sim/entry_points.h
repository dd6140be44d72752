/* What cuGetProcAddress answers: the name asked for, the first version with this ABI, and the
 * exported function. A STREAM_CALL also has a `_ptsz` twin for the per-thread default stream. */
#ifndef CUSIM_ENTRY_POINTS_H
#define CUSIM_ENTRY_POINTS_H

#define CUSIM_CUDA_VERSION 13000

/* The calls that the runtime fetches when it starts. */
#define RUNTIME_ENTRY_POINTS(CALL, STREAM_CALL)                                         \
    CALL(cuGetProcAddress, 11030, cuGetProcAddress)                                     \
    CALL(cuGetProcAddress, 12000, cuGetProcAddress_v2)                                  \
    CALL(cuGetErrorName, 6000, cuGetErrorName)                                          \
    CALL(cuGetErrorString, 6000, cuGetErrorString)                                      \
    CALL(cuInit, 2000, cuInit)                                                          \
    CALL(cuDriverGetVersion, 2020, cuDriverGetVersion)                                  \
    CALL(cuDeviceGetCount, 2000, cuDeviceGetCount)                                      \
    CALL(cuDeviceGet, 2000, cuDeviceGet)                                                \
    CALL(cuDeviceGetName, 2000, cuDeviceGetName)                                        \
    CALL(cuDeviceGetUuid, 9020, cuDeviceGetUuid)                                        \
    CALL(cuDeviceGetUuid, 11040, cuDeviceGetUuid_v2)                                    \
    CALL(cuDeviceGetAttribute, 2000, cuDeviceGetAttribute)                              \
    CALL(cuDeviceTotalMem, 3020, cuDeviceTotalMem_v2)                                   \
    CALL(cuDeviceGetPCIBusId, 4010, cuDeviceGetPCIBusId)                                \
    CALL(cuDevicePrimaryCtxRetain, 7000, cuDevicePrimaryCtxRetain)                      \
    CALL(cuDevicePrimaryCtxRelease, 7000, cuDevicePrimaryCtxRelease)                    \
    CALL(cuDevicePrimaryCtxRelease, 11000, cuDevicePrimaryCtxRelease_v2)                \
    CALL(cuDevicePrimaryCtxReset, 7000, cuDevicePrimaryCtxReset)                        \
    CALL(cuDevicePrimaryCtxReset, 11000, cuDevicePrimaryCtxReset_v2)                    \
    CALL(cuDevicePrimaryCtxGetState, 7000, cuDevicePrimaryCtxGetState)                  \
    CALL(cuCtxGetCurrent, 4000, cuCtxGetCurrent)                                        \
    CALL(cuCtxSetCurrent, 4000, cuCtxSetCurrent)                                        \
    CALL(cuCtxPushCurrent, 4000, cuCtxPushCurrent_v2)                                   \
    CALL(cuCtxPopCurrent, 4000, cuCtxPopCurrent_v2)                                     \
    CALL(cuCtxGetDevice, 2000, cuCtxGetDevice)                                          \
    CALL(cuCtxGetDevice, 13000, cuCtxGetDevice_v2)                                      \
    CALL(cuCtxSynchronize, 2000, cuCtxSynchronize)                                      \
    CALL(cuCtxSynchronize, 13000, cuCtxSynchronize_v2)                                  \
    CALL(cuCtxSetLimit, 3010, cuCtxSetLimit)                                            \
    CALL(cuCtxGetLimit, 3010, cuCtxGetLimit)                                            \
    CALL(cuKernelGetFunction, 12000, cuKernelGetFunction)                               \
    CALL(cuFuncGetAttribute, 2020, cuFuncGetAttribute)                                  \
    CALL(cuFuncSetAttribute, 9000, cuFuncSetAttribute)                                  \
    CALL(cuOccupancyMaxActiveBlocksPerMultiprocessor, 6050,                             \
         cuOccupancyMaxActiveBlocksPerMultiprocessor)                                   \
    STREAM_CALL(cuLaunchKernel, 4000, cuLaunchKernel)                                   \
    STREAM_CALL(cuLaunchKernelEx, 11060, cuLaunchKernelEx)                              \
    STREAM_CALL(cuLaunchCooperativeKernel, 9000, cuLaunchCooperativeKernel)             \
    CALL(cuMemGetInfo, 3020, cuMemGetInfo_v2)                                           \
    CALL(cuMemAlloc, 3020, cuMemAlloc_v2)                                               \
    CALL(cuMemAllocPitch, 3020, cuMemAllocPitch_v2)                                     \
    CALL(cuMemAllocManaged, 6000, cuMemAllocManaged)                                    \
    CALL(cuMemFree, 3020, cuMemFree_v2)                                                 \
    CALL(cuMemHostAlloc, 2020, cuMemHostAlloc)                                          \
    CALL(cuMemFreeHost, 2000, cuMemFreeHost)                                            \
    CALL(cuMemHostRegister, 6050, cuMemHostRegister_v2)                                 \
    CALL(cuMemHostUnregister, 4000, cuMemHostUnregister)                                \
    CALL(cuPointerGetAttribute, 4000, cuPointerGetAttribute)                            \
    CALL(cuMemcpyAsync, 4000, cuMemcpyAsync)                                            \
    CALL(cuMemsetD8Async, 3020, cuMemsetD8Async)                                        \
    STREAM_CALL(cuMemAllocAsync, 11020, cuMemAllocAsync)                                \
    STREAM_CALL(cuMemAllocFromPoolAsync, 11020, cuMemAllocFromPoolAsync)                \
    STREAM_CALL(cuMemFreeAsync, 11020, cuMemFreeAsync)                                  \
    CALL(cuMemPoolCreate, 11020, cuMemPoolCreate)                                       \
    CALL(cuMemPoolDestroy, 11020, cuMemPoolDestroy)                                     \
    CALL(cuMemPoolTrimTo, 11020, cuMemPoolTrimTo)                                       \
    CALL(cuMemPoolGetAttribute, 11020, cuMemPoolGetAttribute)                           \
    CALL(cuMemPoolSetAttribute, 11020, cuMemPoolSetAttribute)                           \
    CALL(cuDeviceGetDefaultMemPool, 11020, cuDeviceGetDefaultMemPool)                   \
    CALL(cuDeviceGetMemPool, 11020, cuDeviceGetMemPool)                                 \
    CALL(cuDeviceSetMemPool, 11020, cuDeviceSetMemPool)                                 \
    CALL(cuArray3DCreate, 3020, cuArray3DCreate_v2)                                     \
    CALL(cuArrayDestroy, 2000, cuArrayDestroy)                                          \
    CALL(cuMipmappedArrayCreate, 5000, cuMipmappedArrayCreate)                          \
    CALL(cuMipmappedArrayDestroy, 5000, cuMipmappedArrayDestroy)                        \
    CALL(cuIpcGetMemHandle, 4010, cuIpcGetMemHandle)                                    \
    CALL(cuIpcOpenMemHandle, 4010, cuIpcOpenMemHandle)                                  \
    CALL(cuIpcOpenMemHandle, 11000, cuIpcOpenMemHandle_v2)                              \
    CALL(cuIpcCloseMemHandle, 4010, cuIpcCloseMemHandle)                                \
    CALL(cuMemPoolExportToShareableHandle, 11020, cuMemPoolExportToShareableHandle)     \
    CALL(cuMemPoolImportFromShareableHandle, 11020, cuMemPoolImportFromShareableHandle) \
    CALL(cuMemPoolExportPointer, 11020, cuMemPoolExportPointer)                         \
    CALL(cuMemPoolImportPointer, 11020, cuMemPoolImportPointer)                         \
    CALL(cuGraphCreate, 10000, cuGraphCreate)                                           \
    CALL(cuGraphDestroy, 10000, cuGraphDestroy)                                         \
    CALL(cuGraphAddMemAllocNode, 11040, cuGraphAddMemAllocNode)                         \
    CALL(cuGraphAddMemFreeNode, 11040, cuGraphAddMemFreeNode)                           \
    CALL(cuGraphInstantiateWithFlags, 11040, cuGraphInstantiateWithFlags)               \
    CALL(cuGraphExecDestroy, 10000, cuGraphExecDestroy)                                 \
    STREAM_CALL(cuGraphUpload, 11010, cuGraphUpload)                                    \
    STREAM_CALL(cuGraphLaunch, 10000, cuGraphLaunch)                                    \
    CALL(cuDeviceGraphMemTrim, 11040, cuDeviceGraphMemTrim)                             \
    CALL(cuDeviceGetGraphMemAttribute, 11040, cuDeviceGetGraphMemAttribute)             \
    CALL(cuDeviceSetGraphMemAttribute, 11040, cuDeviceSetGraphMemAttribute)             \
    CALL(cuStreamCreate, 2000, cuStreamCreate)                                          \
    CALL(cuStreamCreateWithPriority, 5050, cuStreamCreateWithPriority)                  \
    CALL(cuStreamDestroy, 4000, cuStreamDestroy_v2)                                     \
    CALL(cuStreamGetPriority, 5050, cuStreamGetPriority)                                \
    CALL(cuStreamGetCtx, 9020, cuStreamGetCtx)                                          \
    CALL(cuStreamQuery, 2000, cuStreamQuery)                                            \
    STREAM_CALL(cuStreamSynchronize, 2000, cuStreamSynchronize)                         \
    CALL(cuStreamWaitEvent, 3020, cuStreamWaitEvent)                                    \
    CALL(cuEventCreate, 2000, cuEventCreate)                                            \
    CALL(cuEventDestroy, 4000, cuEventDestroy_v2)                                       \
    STREAM_CALL(cuEventRecord, 2000, cuEventRecord)                                     \
    STREAM_CALL(cuEventRecordWithFlags, 11010, cuEventRecordWithFlags)                  \
    CALL(cuEventQuery, 2000, cuEventQuery)                                              \
    CALL(cuEventSynchronize, 2000, cuEventSynchronize)                                  \
    CALL(cuEventElapsedTime, 2000, cuEventElapsedTime)                                  \
    STREAM_CALL(cuStreamBeginCapture, 10010, cuStreamBeginCapture_v2)                   \
    STREAM_CALL(cuStreamEndCapture, 10000, cuStreamEndCapture)                          \
    STREAM_CALL(cuStreamIsCapturing, 10000, cuStreamIsCapturing)                        \
    CALL(cuStreamGetCaptureInfo, 10010, cuStreamGetCaptureInfo)                         \
    CALL(cuThreadExchangeStreamCaptureMode, 10010, cuThreadExchangeStreamCaptureMode)

/* The calls that our runtime has no use for. */
#define DRIVER_ONLY_ENTRY_POINTS(CALL, STREAM_CALL)                                \
    CALL(cuMemGetAddressRange, 3020, cuMemGetAddressRange_v2)                      \
    CALL(cuCtxCreate, 3020, cuCtxCreate_v2)                                        \
    CALL(cuCtxCreate, 11040, cuCtxCreate_v3)                                       \
    CALL(cuCtxCreate, 12050, cuCtxCreate_v4)                                       \
    CALL(cuCtxDestroy, 4000, cuCtxDestroy_v2)                                      \
    CALL(cuArrayCreate, 3020, cuArrayCreate_v2)                                    \
    CALL(cuModuleLoad, 2000, cuModuleLoad)                                         \
    CALL(cuModuleLoadData, 2000, cuModuleLoadData)                                 \
    CALL(cuModuleLoadDataEx, 2010, cuModuleLoadDataEx)                             \
    CALL(cuModuleLoadFatBinary, 2000, cuModuleLoadFatBinary)                       \
    CALL(cuModuleUnload, 2000, cuModuleUnload)                                     \
    CALL(cuLibraryLoadData, 12000, cuLibraryLoadData)                              \
    CALL(cuLibraryLoadFromFile, 12000, cuLibraryLoadFromFile)                      \
    CALL(cuLibraryUnload, 12000, cuLibraryUnload)                                  \
    CALL(cuModuleGetFunction, 2000, cuModuleGetFunction)                           \
    CALL(cuLibraryGetKernel, 12000, cuLibraryGetKernel)                            \
    CALL(cuKernelGetAttribute, 12000, cuKernelGetAttribute)                        \
    CALL(cuKernelSetAttribute, 12000, cuKernelSetAttribute)                        \
    CALL(cuFuncLoad, 12040, cuFuncLoad)                                            \
    CALL(cuFuncSetCacheConfig, 3000, cuFuncSetCacheConfig)                         \
    CALL(cuOccupancyMaxActiveClusters, 11070, cuOccupancyMaxActiveClusters)        \
    CALL(cuMulticastGetGranularity, 12010, cuMulticastGetGranularity)              \
    CALL(cuMulticastCreate, 12010, cuMulticastCreate)                              \
    CALL(cuMulticastAddDevice, 12010, cuMulticastAddDevice)                        \
    CALL(cuMulticastBindMem, 12010, cuMulticastBindMem)                            \
    CALL(cuMulticastBindAddr, 12010, cuMulticastBindAddr)                          \
    CALL(cuMulticastUnbind, 12010, cuMulticastUnbind)                              \
    CALL(cuGraphInstantiate, 10000, cuGraphInstantiate)                            \
    CALL(cuGraphInstantiate, 11000, cuGraphInstantiate_v2)                         \
    STREAM_CALL(cuGraphInstantiateWithParams, 12000, cuGraphInstantiateWithParams) \
    CALL(cuGraphAddNode, 12020, cuGraphAddNode)                                    \
    CALL(cuGraphAddNode, 12030, cuGraphAddNode_v2)                                 \
    CALL(cuMemExportToShareableHandle, 10020, cuMemExportToShareableHandle)        \
    CALL(cuMemImportFromShareableHandle, 10020, cuMemImportFromShareableHandle)    \
    CALL(cuMemAllocHost, 3020, cuMemAllocHost_v2)                                  \
    CALL(cuMemGetAllocationGranularity, 10020, cuMemGetAllocationGranularity)      \
    CALL(cuMemAddressReserve, 10020, cuMemAddressReserve)                          \
    CALL(cuMemAddressFree, 10020, cuMemAddressFree)                                \
    CALL(cuMemCreate, 10020, cuMemCreate)                                          \
    CALL(cuMemRelease, 10020, cuMemRelease)                                        \
    CALL(cuMemMap, 10020, cuMemMap)                                                \
    CALL(cuMemUnmap, 10020, cuMemUnmap)                                            \
    CALL(cuMemSetAccess, 10020, cuMemSetAccess)                                    \
    CALL(cuMemRetainAllocationHandle, 11000, cuMemRetainAllocationHandle)          \
    CALL(cuMemGetAllocationPropertiesFromHandle, 10020, cuMemGetAllocationPropertiesFromHandle)

#endif
