"""The simulated device's memory, without PyTorch."""

import ctypes
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from ctypes import byref, c_int, c_uint64, c_void_p
from pathlib import Path

import pytest
from support.simulated import (
    AS_FILE,
    CAPACITY,
    CAPTURE_INVALIDATED,
    CAPTURE_UNSUPPORTED,
    CHUNK,
    CONTEXT,
    GLOBAL_MODE,
    INVALID_HANDLE,
    INVALID_VALUE,
    MIB,
    MODULE,
    NO_CONTEXT,
    NOT_INITIALIZED,
    NOT_READY,
    ON_DEVICE,
    ON_HOST,
    OUT_OF_MEMORY,
    PAGE,
    RELAXED_MODE,
    RELEASE_THRESHOLD,
    RESERVED_MEM_CURRENT,
    RUN,
    Library,
    neighbour,
    nvml_processes,
    run_body,
    simulated,
)


@simulated()
def test_capacity_is_exact(driver):
    address = driver.get("cuMemAlloc_v2", PAGE)
    left = CAPACITY - CONTEXT - PAGE
    assert driver.free_bytes() == left
    assert driver.try_allocate(left + 1) == OUT_OF_MEMORY
    assert driver.try_allocate(2**64 - 1) == OUT_OF_MEMORY
    assert driver.try_allocate(left) == 0
    driver.call("cuMemFree_v2", address)
    assert (driver.totals().context, driver.totals().direct) == (CONTEXT, left)


@simulated()
def test_a_block_above_one_mib_costs_whole_pages(driver):
    for size, cost in [(MIB, MIB), (MIB + 1, PAGE), (PAGE, PAGE), (PAGE + MIB // 8, 2 * PAGE)]:
        address = driver.get("cuMemAlloc_v2", size)
        assert (driver.totals().direct, driver.totals().rounding) == (size, cost - size)
        assert driver.free_bytes() == CAPACITY - CONTEXT - cost
        assert nvml_processes(0) == {os.getpid(): CONTEXT + cost}
        driver.call("cuMemFree_v2", address)
    driver.get("cuMemAlloc_v2", 1000)
    assert driver.try_allocate(driver.free_bytes()) == OUT_OF_MEMORY
    assert driver.try_allocate(driver.free_bytes() // PAGE * PAGE - 1) == 0
    driver.call("cuDevicePrimaryCtxReset_v2", 0)
    assert (driver.totals().rounding, nvml_processes(0)) == (0, {})


@simulated()
def test_addresses_touch_and_are_reused(driver):
    first, second, _ = (driver.get("cuMemAlloc_v2", 2 * PAGE) for _ in range(3))
    assert second == first + 2 * PAGE
    assert driver.status("cuMemFree_v2", first + 512) == INVALID_VALUE
    driver.call("cuMemFree_v2", second)
    assert driver.status("cuMemFree_v2", second) == INVALID_VALUE
    driver.call("cuMemFree_v2", first)
    assert driver.get("cuMemAlloc_v2", 4 * PAGE) == first


@simulated()
def test_processes_share_a_gpu_until_one_is_killed(driver):
    with neighbour(500 * MIB) as other:
        assert driver.free_bytes() == CAPACITY - 2 * CONTEXT - 500 * MIB
        assert driver.try_allocate(500 * MIB) == OUT_OF_MEMORY
        assert nvml_processes(0) == {os.getpid(): CONTEXT, other.pid: CONTEXT + 500 * MIB}
        other.kill()
    assert driver.free_bytes() == CAPACITY - CONTEXT
    assert nvml_processes(0) == {os.getpid(): CONTEXT}


@simulated(CUSIM_GPUS="4", CUDA_VISIBLE_DEVICES="2,0")
def test_visible_devices_renumber_cuda_but_not_nvml(driver):
    assert driver.get("cuDeviceGetCount") == 2
    assert [len(nvml_processes(gpu)) for gpu in range(4)] == [0, 0, 1, 0]


@simulated(CUSIM_FAIL="cuMemAlloc:2,cuMemAlloc:4:999")
def test_failures_on_demand(driver):
    driver.get("cuMemAllocAsync", MIB, 0)
    assert [driver.try_allocate(MIB) for _ in range(5)] == [0, OUT_OF_MEMORY, 0, 999, 0]
    assert driver.totals().direct == 3 * MIB


@simulated()
def test_a_new_thread_has_no_context(driver):
    with ThreadPoolExecutor(1) as thread:
        assert thread.submit(driver.try_allocate, MIB).result() == NO_CONTEXT
        assert thread.submit(driver.status, "cuMemGetInfo_v2", 0, 0).result() == NO_CONTEXT
        thread.submit(Library("libcudart.so.13").call, "cudaFree", 0).result()
        assert thread.submit(driver.try_allocate, MIB).result() == 0


@simulated()
def test_a_forked_child_loses_the_device(driver):
    if (child := os.fork()) == 0:
        os._exit(driver.try_allocate(MIB))
    assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == NOT_INITIALIZED
    assert nvml_processes(0) == {os.getpid(): CONTEXT}


@simulated()
def test_pools_grow_in_chunks_and_release_at_a_synchronize(driver):
    pool = driver.get("cuDeviceGetDefaultMemPool", 0)
    driver.call("cuMemPoolSetAttribute", pool, RELEASE_THRESHOLD, byref(c_uint64(CHUNK)))
    address = driver.get("cuMemAllocAsync", 2 * CHUNK + 1, 0)
    assert (driver.totals().pool_used, driver.totals().pool_reserved) == (2 * CHUNK + 1, 3 * CHUNK)

    driver.call("cuMemFreeAsync", address, 0)
    assert (driver.totals().pool_used, driver.totals().pool_reserved) == (0, 3 * CHUNK)
    driver.call("cuStreamSynchronize", 0)
    reserved = c_uint64()
    driver.call("cuMemPoolGetAttribute", pool, RESERVED_MEM_CURRENT, byref(reserved))
    assert reserved.value == CHUNK
    driver.call("cuMemPoolTrimTo", pool, 0)
    assert driver.free_bytes() == CAPACITY - CONTEXT


@simulated()
def test_virtual_memory_lives_until_released_and_unmapped(driver):
    on_device_0 = (c_int * 8)(1, 0, 1, 0)
    base = driver.get("cuMemAddressReserve", 8 * PAGE, 0, 0, 0)
    handles = [driver.get("cuMemCreate", 2 * PAGE, on_device_0, 0) for _ in range(2)]
    for index, handle in enumerate(handles):
        driver.call("cuMemMap", base + index * 2 * PAGE, 2 * PAGE, 0, handle, 0)
    driver.call("cuMemRelease", handles[0])
    assert driver.totals().vmm == 4 * PAGE

    assert driver.status("cuMemUnmap", base, PAGE) == INVALID_VALUE
    driver.call("cuMemUnmap", base, 4 * PAGE)
    assert driver.totals().vmm == 2 * PAGE
    driver.call("cuMemRelease", handles[1])
    driver.call("cuMemAddressFree", base, 8 * PAGE)
    assert driver.free_bytes() == CAPACITY - CONTEXT


def array_shape(width, height, depth, flags=0):
    """Of elements with four floats."""
    return (c_uint64 * 5)(width, height, depth, 0x20 | 4 << 32, flags)


def pool_properties(location, handle_types=0):
    return (c_int * 22)(1, handle_types, location, 0)


@simulated()
def test_arrays_take_their_elements(driver):
    layered, sparse, deferred = 0x01, 0x40, 0x80
    for shape, levels, elements in [
        (array_shape(8, 0, 0), 1, 8),
        (array_shape(8, 2, 4), 2, 64 + 8),
        (array_shape(8, 2, 0), 99, 16 + 4 + 2 + 1),
        (array_shape(4, 4, 3, layered), 3, (16 + 4 + 1) * 3),
        (array_shape(8, 8, 0, sparse), 1, 0),
        (array_shape(8, 8, 0, deferred), 1, 0),
    ]:
        array = driver.get("cuMipmappedArrayCreate", shape, levels)
        assert driver.totals().arrays == 16 * elements
        assert driver.status("cuArrayDestroy", array) == INVALID_HANDLE
        driver.call("cuMipmappedArrayDestroy", array)
    huge = array_shape(1024, 1024, 64)
    assert driver.status("cuArray3DCreate_v2", byref(c_void_p()), huge) == OUT_OF_MEMORY
    assert driver.free_bytes() == CAPACITY - CONTEXT


@simulated()
def test_a_context_takes_its_own_memory_with_it(driver):
    def take_one_of_each():
        driver.get("cuMemAlloc_v2", 1)
        driver.get("cuMemAllocManaged", 2, 1)
        driver.get("cuMemAllocHost_v2", 3)
        driver.get("cuArray3DCreate_v2", array_shape(1, 0, 0))
        driver.get("cuModuleLoadData", b"image")
        driver.get("cuMemAllocAsync", 5, 0)

    def held():
        t = driver.totals()
        return t.context, t.direct, t.managed, t.pinned, t.arrays, t.modules, t.pool_used

    take_one_of_each()
    context = driver.get("cuCtxCreate_v4", 0, 0, 0)
    take_one_of_each()
    assert held() == (2 * CONTEXT, 2, 4, 6, 32, 2 * MODULE, 10)
    driver.call("cuCtxDestroy_v2", context)
    assert held() == (CONTEXT, 1, 2, 3, 16, MODULE, 10)
    driver.call("cuDevicePrimaryCtxRelease_v2", 0)
    assert held() == (0, 0, 0, 0, 0, 0, 10)


@simulated()
def test_a_full_card_refuses_contexts_and_modules(driver):
    driver.get("cuMemAlloc_v2", CAPACITY - CONTEXT - MODULE + 1)
    handle = byref(c_void_p())
    assert driver.status("cuCtxCreate_v2", handle, 0, 0) == OUT_OF_MEMORY
    assert driver.status("cuModuleLoadData", handle, b"image") == OUT_OF_MEMORY
    assert driver.status("cuLibraryLoadData", handle, b"image", *[0] * 6) == OUT_OF_MEMORY


@simulated()
def test_graph_memory_is_taken_at_launch_and_kept_until_a_trim(driver):
    def held():
        return driver.totals().graph_used, driver.totals().graph_reserved

    stream, graph = driver.get("cuStreamCreate", 0), c_void_p()
    driver.call("cuStreamBeginCapture_v2", stream, GLOBAL_MODE)
    kept, scratch = (driver.get("cuMemAllocAsync", size, stream) for size in (MIB, CHUNK))
    driver.call("cuMemFreeAsync", scratch, stream)
    driver.call("cuStreamEndCapture", stream, byref(graph))
    executable = driver.get("cuGraphInstantiateWithFlags", graph, 0)
    assert driver.free_bytes() == CAPACITY - CONTEXT

    ballast = driver.get("cuMemAlloc_v2", CAPACITY - CONTEXT - CHUNK)
    assert driver.status("cuGraphLaunch", executable, stream) == OUT_OF_MEMORY
    and_upload = (c_uint64 * 4)(2)
    instantiate = "cuGraphInstantiateWithParams", byref(c_void_p()), graph, and_upload
    assert driver.status(*instantiate) == OUT_OF_MEMORY
    driver.call("cuMemFree_v2", ballast)
    driver.call("cuGraphUpload", executable, stream)
    assert held() == (0, 2 * CHUNK)
    driver.call("cuGraphLaunch", executable, stream)
    assert held() == (MIB, 2 * CHUNK)
    assert driver.status("cuGraphLaunch", executable, stream) == INVALID_VALUE
    driver.call("cuDeviceGraphMemTrim", 0)
    assert held() == (MIB, CHUNK)
    driver.call("cuMemFree_v2", kept)
    driver.call("cuDeviceGraphMemTrim", 0)
    assert driver.free_bytes() == CAPACITY - CONTEXT


@simulated()
def test_imports_are_charged_nothing(driver):
    class IpcHandle(ctypes.Structure):
        _fields_ = [("bytes", ctypes.c_char * 64)]

    shareable = pool_properties(ON_DEVICE, AS_FILE)
    ipc, data = IpcHandle(), IpcHandle()
    driver.call("cuIpcGetMemHandle", byref(ipc), driver.get("cuMemAlloc_v2", MIB))
    handle = driver.get("cuMemCreate", PAGE, shareable, 0)
    pool = driver.get("cuMemPoolCreate", shareable)
    block = driver.get("cuMemAllocFromPoolAsync", 5, pool, 0)
    driver.call("cuMemPoolExportPointer", byref(data), block)
    free_before = driver.free_bytes()

    opened = [driver.get("cuIpcOpenMemHandle_v2", ipc, 1) for _ in range(2)]
    file = driver.get("cuMemExportToShareableHandle", handle, AS_FILE, 0)
    handle = driver.get("cuMemImportFromShareableHandle", file, AS_FILE)
    file = driver.get("cuMemPoolExportToShareableHandle", pool, AS_FILE, 0)
    pool = driver.get("cuMemPoolImportFromShareableHandle", file, AS_FILE, 0)
    block = driver.get("cuMemPoolImportPointer", pool, byref(data))
    assert opened[0] == opened[1]
    assert (driver.free_bytes(), driver.totals().borrowed) == (free_before, MIB + PAGE + 5)

    for address in opened:
        driver.call("cuIpcCloseMemHandle", address)
    driver.call("cuMemRelease", handle)
    driver.call("cuMemFree_v2", block)
    assert (driver.free_bytes(), driver.totals().borrowed) == (free_before, 0)


@simulated()
def test_host_memory_takes_nothing_from_the_device(driver):
    driver.get("cuMemCreate", PAGE, pool_properties(ON_HOST), 0)
    pool = driver.get("cuMemPoolCreate", pool_properties(ON_HOST))
    driver.get("cuMemAllocFromPoolAsync", 5, pool, 0)
    totals = driver.totals()
    assert (totals.host_vmm, totals.host_pool_used, totals.host_pool_reserved) == (PAGE, 5, CHUNK)
    assert driver.free_bytes() == CAPACITY - CONTEXT


@simulated(CUSIM_EVENT_DELAY="2")
def test_events_complete_late(driver):
    event, stream = driver.get("cuEventCreate", 0), driver.get("cuStreamCreate", 0)
    driver.call("cuEventRecord", event, stream)
    driver.call("cuStreamSynchronize", 0)
    assert [driver.status("cuEventQuery", event) for _ in range(3)] == [NOT_READY, NOT_READY, 0]

    waits = [("cuEventSynchronize", event), ("cuStreamSynchronize", stream), ("cuCtxSynchronize",)]
    for wait in waits:
        driver.call("cuEventRecord", event, stream)
        driver.call(*wait)
        driver.call("cuEventQuery", event)


@simulated()
def test_capture_refuses_unsafe_calls_unless_relaxed(driver):
    stream, graph, mode = driver.get("cuStreamCreate", 0), c_void_p(), c_int(RELAXED_MODE)
    driver.call("cuStreamBeginCapture_v2", stream, GLOBAL_MODE)
    driver.call("cuThreadExchangeStreamCaptureMode", byref(mode))
    assert driver.try_allocate(MIB) == 0
    driver.call("cuThreadExchangeStreamCaptureMode", byref(mode))
    assert driver.try_allocate(MIB) == CAPTURE_UNSUPPORTED
    assert driver.status("cuStreamEndCapture", stream, byref(graph)) == CAPTURE_INVALIDATED
    assert driver.try_allocate(MIB) == 0


@simulated()
def test_look_up_follows_version_and_stream_flag(driver):
    def look_up(name, version, flags=0):
        function = c_void_p()
        driver.call("cuGetProcAddress_v2", name, byref(function), version, flags, 0)
        return function.value

    def exported(name):
        return ctypes.cast(driver.library[name], c_void_p).value

    assert look_up(b"cuMemAlloc", 3020) == exported("cuMemAlloc_v2")
    assert look_up(b"cuMemAlloc", 2000) == exported("cuMemAlloc")
    assert look_up(b"cuMemAllocAsync", 11020, flags=2) == exported("cuMemAllocAsync_ptsz")
    assert look_up(b"cuGetProcAddress", 11030) == exported("cuGetProcAddress")
    assert look_up(b"cuGetProcAddress", 13000) == exported("cuGetProcAddress_v2")
    assert look_up(b"cuMemAllocAsync", 11000) is None
    assert look_up(b"cuNoSuchCall", 13000) is None


def look_up_too_new(driver):
    function = c_void_p()
    status = driver.status("cuGetProcAddress_v2", b"cuMemAlloc", byref(function), 99000, 0, 0)
    return status, function.value == ctypes.cast(driver.library.cuMemAlloc_v2, c_void_p).value


@simulated()
def test_cuda_13_refuses_a_version_newer_than_its_own(driver):
    assert look_up_too_new(driver) == (INVALID_VALUE, False)


@simulated(CUSIM_DRIVER_VERSION="12090")
def test_cuda_12_answers_a_newer_version_with_its_own(driver):
    assert look_up_too_new(driver) == (0, True)


@simulated()
def test_a_multicast_object_owns_no_memory(driver):
    group = driver.get("cuMulticastCreate", (c_uint64 * 4)(1, 2 * PAGE, 0, 0))
    driver.call("cuMulticastAddDevice", group, 0)
    memory = driver.get("cuMemCreate", PAGE, pool_properties(ON_DEVICE), 0)
    driver.call("cuMulticastBindMem", group, PAGE, memory, 0, PAGE, 0)
    assert driver.status("cuMulticastBindMem", group, 0, memory, 0, 2 * PAGE, 0) == INVALID_VALUE
    assert driver.free_bytes() == CAPACITY - CONTEXT - PAGE


def use_the_runtime(driver):
    runtime = Library("libcudart.so.13")
    assert runtime.status("cudaMalloc", byref(c_void_p()), CAPACITY) == OUT_OF_MEMORY
    runtime.get("cudaMalloc", MIB)
    assert [runtime.status("cudaGetLastError") for _ in range(2)] == [OUT_OF_MEMORY, 0]
    assert driver.totals().direct == MIB
    runtime.call("cudaDeviceReset")
    assert nvml_processes(0) == {}
    runtime.get("cudaMalloc", PAGE)
    assert driver.free_bytes() == CAPACITY - CONTEXT - PAGE


test_runtime = simulated()(use_the_runtime)
test_runtime_by_its_private_route = simulated(CUSIM_RUNTIME_BYPASS="1")(use_the_runtime)


@pytest.mark.parametrize("setting", ["CUSIM_CAPACITY", "CUSIM_NVML", "CUSIM_MIG"])
def test_a_bad_setting_is_refused(setting):
    command = [RUN, sys.executable, "-c", "import ctypes; ctypes.CDLL('libcuda.so.1').cuInit(0)"]
    result = subprocess.run(
        command,
        env=os.environ | {setting: "lots"},
        capture_output=True,
        text=True,
    )
    assert result.returncode == 2
    assert setting in result.stderr


def test_run_returns_the_status_and_removes_its_ledger():
    command = [RUN, "sh", "-c", 'echo "$CUSIM_LEDGER"; exit 7']
    result = subprocess.run(
        command, env=os.environ | {"CUSIM_LEDGER": ""}, capture_output=True, text=True
    )
    assert result.returncode == 7
    assert not Path(result.stdout.strip()).exists()


if __name__ == "__main__":
    run_body()
