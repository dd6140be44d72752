/* Every hooked function. A row has the exported name, the name for cuGetProcAddress, the first
 * version that has this ABI there, and the handler. Rows that share the second name are in rising
 * order of version. A variant that needs no row of its own there has NULL. */
#pragma once

#define DRIVER_HOOKS(X)                                                                         \
    X(cuArray3DCreate_v2, "cuArray3DCreate", 3020, on_array_3d_call)                            \
    X(cuArrayCreate_v2, "cuArrayCreate", 3020, on_array_call)                                   \
    X(cuArrayDestroy, "cuArrayDestroy", 2000, on_free_call)                                     \
    X(cuCtxCreate_v2, "cuCtxCreate", 3020, on_context_create_v2_call)                           \
    X(cuCtxCreate_v3, "cuCtxCreate", 11040, on_context_create_v3_call)                          \
    X(cuCtxCreate_v4, "cuCtxCreate", 12050, on_context_create_v4_call)                          \
    X(cuCtxDestroy_v2, "cuCtxDestroy", 4000, on_context_destroy_call)                           \
    X(cuCtxSynchronize, "cuCtxSynchronize", 2000, on_pool_shrink_call)                          \
    X(cuCtxSynchronize_v2, NULL, 0, on_pool_shrink_call)                                        \
    X(cuDeviceGraphMemTrim, "cuDeviceGraphMemTrim", 11040, on_graph_trim_call)                  \
    X(cuDevicePrimaryCtxRelease, "cuDevicePrimaryCtxRelease", 7000, on_primary_release_call)    \
    X(cuDevicePrimaryCtxRelease_v2, NULL, 0, on_primary_release_call)                           \
    X(cuDevicePrimaryCtxReset, "cuDevicePrimaryCtxReset", 7000, on_primary_reset_call)          \
    X(cuDevicePrimaryCtxReset_v2, NULL, 0, on_primary_reset_call)                               \
    X(cuDevicePrimaryCtxRetain, "cuDevicePrimaryCtxRetain", 7000, on_primary_retain_call)       \
    X(cuEventSynchronize, "cuEventSynchronize", 2000, on_pool_shrink_call)                      \
    X(cuGetProcAddress, "cuGetProcAddress", 11030, on_proc_address_call)                        \
    X(cuGetProcAddress_v2, NULL, 0, on_proc_address_call)                                       \
    X(cuGraphLaunch, "cuGraphLaunch", 10000, on_graph_launch_call)                              \
    X(cuGraphLaunch_ptsz, NULL, 0, on_graph_launch_call)                                        \
    X(cuGraphUpload, "cuGraphUpload", 11010, on_graph_launch_call)                              \
    X(cuGraphUpload_ptsz, NULL, 0, on_graph_launch_call)                                        \
    X(cuMemAllocAsync, "cuMemAllocAsync", 11020, on_alloc_async_call)                           \
    X(cuMemAllocAsync_ptsz, NULL, 0, on_alloc_async_call)                                       \
    X(cuMemAllocFromPoolAsync, "cuMemAllocFromPoolAsync", 11020, on_alloc_from_pool_call)       \
    X(cuMemAllocFromPoolAsync_ptsz, NULL, 0, on_alloc_from_pool_call)                           \
    X(cuMemAllocHost_v2, "cuMemAllocHost", 3020, on_alloc_host_call)                            \
    X(cuMemAllocManaged, "cuMemAllocManaged", 6000, on_alloc_managed_call)                      \
    X(cuMemAllocPitch_v2, "cuMemAllocPitch", 3020, on_alloc_pitch_call)                         \
    X(cuMemAlloc_v2, "cuMemAlloc", 3020, on_alloc_call)                                         \
    X(cuMemCreate, "cuMemCreate", 10020, on_handle_create_call)                                 \
    X(cuMemFreeAsync, "cuMemFreeAsync", 11020, on_free_async_call)                              \
    X(cuMemFreeAsync_ptsz, NULL, 0, on_free_async_call)                                         \
    X(cuMemFreeHost, "cuMemFreeHost", 2000, on_free_call)                                       \
    X(cuMemFree_v2, "cuMemFree", 3020, on_free_call)                                            \
    X(cuMemGetDefaultMemPool, "cuMemGetDefaultMemPool", 13000, on_pool_lookup_call)             \
    X(cuMemGetMemPool, "cuMemGetMemPool", 13000, on_pool_lookup_call)                           \
    X(cuMemGetInfo_v2, "cuMemGetInfo", 3020, on_memory_query_call)                              \
    X(cuMemHostAlloc, "cuMemHostAlloc", 2020, on_alloc_host_call)                               \
    X(cuMemHostRegister_v2, "cuMemHostRegister", 6050, on_register_call)                        \
    X(cuMemHostUnregister, "cuMemHostUnregister", 4000, on_free_call)                           \
    X(cuMemMap, "cuMemMap", 10020, on_map_call)                                                 \
    X(cuMemPoolCreate, "cuMemPoolCreate", 11020, on_pool_create_call)                           \
    X(cuMemPoolDestroy, "cuMemPoolDestroy", 11020, on_pool_destroy_call)                        \
    X(cuMemPoolTrimTo, "cuMemPoolTrimTo", 11020, on_pool_shrink_call)                           \
    X(cuMemRelease, "cuMemRelease", 10020, on_handle_release_call)                              \
    X(cuMemRetainAllocationHandle, "cuMemRetainAllocationHandle", 11000, on_handle_retain_call) \
    X(cuMemUnmap, "cuMemUnmap", 10020, on_unmap_call)                                           \
    X(cuMipmappedArrayCreate, "cuMipmappedArrayCreate", 5000, on_mipmap_call)                   \
    X(cuMipmappedArrayDestroy, "cuMipmappedArrayDestroy", 5000, on_free_call)                   \
    X(cuStreamBeginCaptureToGraph, "cuStreamBeginCaptureToGraph", 12030, on_capture_begin_call) \
    X(cuStreamBeginCaptureToGraph_ptsz, NULL, 0, on_capture_begin_call)                         \
    X(cuStreamBeginCapture_v2, "cuStreamBeginCapture", 10010, on_capture_begin_call)            \
    X(cuStreamBeginCapture_v2_ptsz, NULL, 0, on_capture_begin_call)                             \
    X(cuStreamEndCapture, "cuStreamEndCapture", 10000, on_capture_end_call)                     \
    X(cuStreamEndCapture_ptsz, NULL, 0, on_capture_end_call)                                    \
    X(cuStreamSynchronize, "cuStreamSynchronize", 2000, on_pool_shrink_call)                    \
    X(cuStreamSynchronize_ptsz, NULL, 0, on_pool_shrink_call)

#define RUNTIME_HOOKS(X)                                                    \
    X(cudaDeviceGraphMemTrim, NULL, 0, on_graph_trim_call)                  \
    X(cudaDeviceReset, NULL, 0, on_device_reset_call)                       \
    X(cudaDeviceSynchronize, NULL, 0, on_pool_shrink_call)                  \
    X(cudaEventQuery, NULL, 0, on_event_query_call)                         \
    X(cudaEventRecord, NULL, 0, on_event_record_call)                       \
    X(cudaEventSynchronize, NULL, 0, on_event_synchronize_call)             \
    X(cudaFree, NULL, 0, on_free_call)                                      \
    X(cudaFreeArray, NULL, 0, on_free_call)                                 \
    X(cudaFreeAsync, NULL, 0, on_free_async_call)                           \
    X(cudaFreeAsync_ptsz, NULL, 0, on_free_async_call)                      \
    X(cudaFreeHost, NULL, 0, on_free_call)                                  \
    X(cudaFreeMipmappedArray, NULL, 0, on_free_call)                        \
    X(cudaGetDriverEntryPoint, NULL, 0, on_entry_point_call)                \
    X(cudaGetDriverEntryPointByVersion, NULL, 0, on_proc_address_call)      \
    X(cudaGetDriverEntryPointByVersion_ptsz, NULL, 0, on_proc_address_call) \
    X(cudaGetDriverEntryPoint_ptsz, NULL, 0, on_entry_point_call)           \
    X(cudaGraphLaunch, NULL, 0, on_graph_launch_call)                       \
    X(cudaGraphLaunch_ptsz, NULL, 0, on_graph_launch_call)                  \
    X(cudaGraphUpload, NULL, 0, on_graph_launch_call)                       \
    X(cudaGraphUpload_ptsz, NULL, 0, on_graph_launch_call)                  \
    X(cudaHostAlloc, NULL, 0, on_alloc_host_call)                           \
    X(cudaHostRegister, NULL, 0, on_register_call)                          \
    X(cudaHostUnregister, NULL, 0, on_free_call)                            \
    X(cudaInitDevice, NULL, 0, on_set_device_call)                          \
    X(cudaMalloc, NULL, 0, on_alloc_call)                                   \
    X(cudaMalloc3D, NULL, 0, on_alloc_3d_call)                              \
    X(cudaMalloc3DArray, NULL, 0, on_runtime_array_3d_call)                 \
    X(cudaMallocArray, NULL, 0, on_runtime_array_call)                      \
    X(cudaMallocAsync, NULL, 0, on_alloc_async_call)                        \
    X(cudaMallocAsync_ptsz, NULL, 0, on_alloc_async_call)                   \
    X(cudaMallocFromPoolAsync, NULL, 0, on_alloc_from_pool_call)            \
    X(cudaMallocFromPoolAsync_ptsz, NULL, 0, on_alloc_from_pool_call)       \
    X(cudaMallocHost, NULL, 0, on_alloc_host_call)                          \
    X(cudaMallocManaged, NULL, 0, on_alloc_managed_call)                    \
    X(cudaMallocMipmappedArray, NULL, 0, on_runtime_mipmap_call)            \
    X(cudaMallocPitch, NULL, 0, on_alloc_pitch_call)                        \
    X(cudaMemGetDefaultMemPool, NULL, 0, on_pool_lookup_call)               \
    X(cudaMemGetMemPool, NULL, 0, on_pool_lookup_call)                      \
    X(cudaMemGetInfo, NULL, 0, on_memory_query_call)                        \
    X(cudaMemPoolCreate, NULL, 0, on_pool_create_call)                      \
    X(cudaMemPoolDestroy, NULL, 0, on_pool_destroy_call)                    \
    X(cudaMemPoolTrimTo, NULL, 0, on_pool_shrink_call)                      \
    X(cudaSetDevice, NULL, 0, on_set_device_call)                           \
    X(cudaStreamBeginCapture, NULL, 0, on_capture_begin_call)               \
    X(cudaStreamBeginCaptureToGraph, NULL, 0, on_capture_begin_call)        \
    X(cudaStreamBeginCaptureToGraph_ptsz, NULL, 0, on_capture_begin_call)   \
    X(cudaStreamBeginCapture_ptsz, NULL, 0, on_capture_begin_call)          \
    X(cudaStreamEndCapture, NULL, 0, on_capture_end_call)                   \
    X(cudaStreamEndCapture_ptsz, NULL, 0, on_capture_end_call)              \
    X(cudaStreamSynchronize, NULL, 0, on_pool_shrink_call)                  \
    X(cudaStreamSynchronize_ptsz, NULL, 0, on_pool_shrink_call)

#define CUDA_HOOKS(X) DRIVER_HOOKS(X) RUNTIME_HOOKS(X)

/* Calls that hold nothing that can be counted, yet can run out of memory. These rows end with the
 * attempt, in place of a handler. The driver loads a kernel at the first call that needs it. */
#define RESULT_HOOKS(X)                                                                           \
    X(cuCtxEnablePeerAccess, "cuCtxEnablePeerAccess", 4000, ATTEMPT_RESOURCE)                     \
    X(cuCtxSetLimit, "cuCtxSetLimit", 3010, ATTEMPT_RESOURCE)                                     \
    X(cuEventCreate, "cuEventCreate", 2000, ATTEMPT_RESOURCE)                                     \
    X(cuFuncGetAttribute, "cuFuncGetAttribute", 2020, ATTEMPT_MODULE)                             \
    X(cuFuncLoad, "cuFuncLoad", 12040, ATTEMPT_MODULE)                                            \
    X(cuFuncSetAttribute, "cuFuncSetAttribute", 9000, ATTEMPT_MODULE)                             \
    X(cuFuncSetCacheConfig, "cuFuncSetCacheConfig", 3000, ATTEMPT_MODULE)                         \
    X(cuGraphInstantiate, "cuGraphInstantiate", 10000, ATTEMPT_GRAPH)                             \
    X(cuGraphInstantiateWithFlags, "cuGraphInstantiateWithFlags", 11040, ATTEMPT_GRAPH)           \
    X(cuGraphInstantiateWithParams, "cuGraphInstantiateWithParams", 12000, ATTEMPT_GRAPH)         \
    X(cuGraphInstantiateWithParams_ptsz, NULL, 0, ATTEMPT_GRAPH)                                  \
    X(cuGraphInstantiate_v2, NULL, 0, ATTEMPT_GRAPH)                                              \
    X(cuGreenCtxCreate, "cuGreenCtxCreate", 12040, ATTEMPT_RESOURCE)                              \
    X(cuIpcOpenMemHandle, "cuIpcOpenMemHandle", 4010, ATTEMPT_RESOURCE)                           \
    X(cuIpcOpenMemHandle_v2, NULL, 0, ATTEMPT_RESOURCE)                                           \
    X(cuKernelGetAttribute, "cuKernelGetAttribute", 12000, ATTEMPT_MODULE)                        \
    X(cuKernelGetFunction, "cuKernelGetFunction", 12000, ATTEMPT_MODULE)                          \
    X(cuKernelSetAttribute, "cuKernelSetAttribute", 12000, ATTEMPT_MODULE)                        \
    X(cuLaunchCooperativeKernel, "cuLaunchCooperativeKernel", 9000, ATTEMPT_LAUNCH)               \
    X(cuLaunchCooperativeKernel_ptsz, NULL, 0, ATTEMPT_LAUNCH)                                    \
    X(cuLaunchKernel, "cuLaunchKernel", 4000, ATTEMPT_LAUNCH)                                     \
    X(cuLaunchKernelEx, "cuLaunchKernelEx", 11060, ATTEMPT_LAUNCH)                                \
    X(cuLaunchKernelEx_ptsz, NULL, 0, ATTEMPT_LAUNCH)                                             \
    X(cuLaunchKernel_ptsz, NULL, 0, ATTEMPT_LAUNCH)                                               \
    X(cuLibraryGetGlobal, "cuLibraryGetGlobal", 12000, ATTEMPT_MODULE)                            \
    X(cuLibraryGetKernel, "cuLibraryGetKernel", 12000, ATTEMPT_MODULE)                            \
    X(cuLibraryGetModule, "cuLibraryGetModule", 12000, ATTEMPT_MODULE)                            \
    X(cuLibraryLoadData, "cuLibraryLoadData", 12000, ATTEMPT_MODULE)                              \
    X(cuLibraryLoadFromFile, "cuLibraryLoadFromFile", 12000, ATTEMPT_MODULE)                      \
    X(cuMemAddressReserve, "cuMemAddressReserve", 10020, ATTEMPT_RESOURCE)                        \
    X(cuMemImportFromShareableHandle, "cuMemImportFromShareableHandle", 10020, ATTEMPT_RESOURCE)  \
    X(cuMemPoolImportPointer, "cuMemPoolImportPointer", 11020, ATTEMPT_RESOURCE)                  \
    X(cuMemSetAccess, "cuMemSetAccess", 10020, ATTEMPT_RESOURCE)                                  \
    X(cuModuleGetFunction, "cuModuleGetFunction", 2000, ATTEMPT_MODULE)                           \
    X(cuModuleGetGlobal_v2, "cuModuleGetGlobal", 3020, ATTEMPT_MODULE)                            \
    X(cuModuleLoad, "cuModuleLoad", 2000, ATTEMPT_MODULE)                                         \
    X(cuModuleLoadData, "cuModuleLoadData", 2000, ATTEMPT_MODULE)                                 \
    X(cuModuleLoadDataEx, "cuModuleLoadDataEx", 2010, ATTEMPT_MODULE)                             \
    X(cuModuleLoadFatBinary, "cuModuleLoadFatBinary", 2000, ATTEMPT_MODULE)                       \
    X(cuMulticastAddDevice, "cuMulticastAddDevice", 12010, ATTEMPT_RESOURCE)                      \
    X(cuMulticastBindAddr, "cuMulticastBindAddr", 12010, ATTEMPT_RESOURCE)                        \
    X(cuMulticastBindAddr_v2, "cuMulticastBindAddr", 13010, ATTEMPT_RESOURCE)                     \
    X(cuMulticastBindMem, "cuMulticastBindMem", 12010, ATTEMPT_RESOURCE)                          \
    X(cuMulticastBindMem_v2, "cuMulticastBindMem", 13010, ATTEMPT_RESOURCE)                       \
    X(cuMulticastCreate, "cuMulticastCreate", 12010, ATTEMPT_RESOURCE)                            \
    X(cuOccupancyMaxActiveBlocksPerMultiprocessor, "cuOccupancyMaxActiveBlocksPerMultiprocessor", \
      6050, ATTEMPT_MODULE)                                                                       \
    X(cuOccupancyMaxActiveBlocksPerMultiprocessorWithFlags,                                       \
      "cuOccupancyMaxActiveBlocksPerMultiprocessorWithFlags", 7000, ATTEMPT_MODULE)               \
    X(cuOccupancyMaxActiveClusters, "cuOccupancyMaxActiveClusters", 11070, ATTEMPT_MODULE)        \
    X(cuStreamCreate, "cuStreamCreate", 2000, ATTEMPT_RESOURCE)                                   \
    X(cuStreamCreateWithPriority, "cuStreamCreateWithPriority", 5050, ATTEMPT_RESOURCE)

/* The text of an error, which is all that shows of a failed call that has no hook. */
#define ERROR_TEXT_HOOKS(X)                                     \
    X(cuGetErrorString, "cuGetErrorString", 6000, ATTEMPT_CALL) \
    X(cudaGetErrorString, NULL, 0, ATTEMPT_CALL)

/* c10::reportMemoryUsageToProfiler, as PyTorch spells it from 2.0, and from 1.10 to 1.13. */
#define TENSOR_HOOKS(X)                                                               \
    X(_ZN3c1027reportMemoryUsageToProfilerEPvlmmNS_6DeviceE, NULL, 0, on_tensor_call) \
    X(_ZN3c1027reportMemoryUsageToProfilerEPvlllNS_6DeviceE, NULL, 0, on_tensor_call)

/* c10::reportOutOfMemoryToProfiler, from 2.0 and in 1.13, and Engine::thread_init. */
#define OTHER_TORCH_HOOKS(X)                                                                 \
    X(_ZN3c1027reportOutOfMemoryToProfilerElmmNS_6DeviceE, NULL, 0, on_tensor_failure_call)  \
    X(_ZN3c1027reportOutOfMemoryToProfilerElllNS_6DeviceE, NULL, 0, on_tensor_failure_call)  \
    X(_ZN5torch8autograd6Engine11thread_initEiRKSt10shared_ptrINS0_10ReadyQueueEEb, NULL, 0, \
      on_autograd_thread_call)

#define TORCH_HOOKS(X) TENSOR_HOOKS(X) OTHER_TORCH_HOOKS(X)
