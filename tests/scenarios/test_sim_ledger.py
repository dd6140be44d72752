"""The simulated device's own behaviour, without PyTorch.

The driver reads its settings once per process, so each test runs its body in a new interpreter:
this file, started again with the test's name.
"""

import ctypes
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from ctypes import byref, c_int, c_uint, c_uint64, c_void_p
from pathlib import Path

RUN = Path(__file__).resolve().parents[1] / "sim" / "run"

MIB = 1 << 20
CAPACITY = 1024 * MIB
CONTEXT = 100 * MIB
CHUNK = 32 * MIB
PAGE = 2 * MIB

INVALID_VALUE, OUT_OF_MEMORY, NOT_INITIALIZED, NO_CONTEXT, NOT_READY = 1, 2, 3, 201, 600
CAPTURE_UNSUPPORTED, CAPTURE_INVALIDATED = 900, 901
RELEASE_THRESHOLD, RESERVED_MEM_CURRENT = 4, 5
GLOBAL_MODE, RELAXED_MODE = 0, 2

BODIES = {}


def simulated(**settings):
    """Turns a function of a Driver into a test that runs on a device with these settings."""

    def make_test(body):
        BODIES[body.__name__] = body

        def test():
            defaults = {"CUSIM_CAPACITY": "1G", "CUSIM_CONTEXT": "100M"}
            command = [RUN, sys.executable, __file__, body.__name__]
            subprocess.run(command, env=os.environ | defaults | settings, check=True, timeout=60)

        return test

    return make_test


class Totals(ctypes.Structure):
    _fields_ = [
        (name, c_uint64) for name in ("context", "direct", "pool_used", "pool_reserved", "vmm")
    ]


class Process(ctypes.Structure):
    _fields_ = [("pid", c_uint), ("bytes", c_uint64), ("instances", c_uint * 2)]


class Library:
    """Passes every integer as 64 bits, which suits sizes, addresses and handles alike."""

    def __init__(self, soname):
        self.library = ctypes.CDLL(soname)

    def status(self, name, *arguments):
        widened = [c_uint64(value) if isinstance(value, int) else value for value in arguments]
        return self.library[name](*widened)

    def call(self, name, *arguments):
        status = self.status(name, *arguments)
        assert status == 0, f"{name} gave error {status}"

    def get(self, name, *arguments):
        """Calls a function whose first argument receives the answer."""
        answer = c_uint64()
        self.call(name, byref(answer), *arguments)
        return answer.value


class Driver(Library):
    def __init__(self):
        super().__init__("libcuda.so.1")
        self.call("cuInit", 0)
        self.call("cuCtxSetCurrent", self.get("cuDevicePrimaryCtxRetain", 0))

    def totals(self):
        totals = Totals()
        self.library.cusim_ledger(0, byref(totals))
        return totals

    def free_bytes(self):
        return self.get("cuMemGetInfo_v2", byref(c_uint64()))

    def try_allocate(self, size):
        return self.status("cuMemAlloc_v2", byref(c_uint64()), size)


def nvml_processes(gpu):
    nvml = Library("libnvidia-ml.so.1")
    nvml.call("nvmlInit_v2")
    device, count, rows = c_void_p(), c_uint(8), (Process * 8)()
    nvml.call("nvmlDeviceGetHandleByIndex_v2", gpu, byref(device))
    nvml.call("nvmlDeviceGetComputeRunningProcesses_v3", device, byref(count), rows)
    return {row.pid: row.bytes for row in rows[: count.value]}


@simulated()
def test_capacity_is_exact(driver):
    address = driver.get("cuMemAlloc_v2", 1000)
    left = CAPACITY - CONTEXT - 1000
    assert driver.free_bytes() == left
    assert driver.try_allocate(left + 1) == OUT_OF_MEMORY
    assert driver.try_allocate(2**64 - 1) == OUT_OF_MEMORY
    assert driver.try_allocate(left) == 0
    driver.call("cuMemFree_v2", address)
    assert (driver.totals().context, driver.totals().direct) == (CONTEXT, left)


@simulated()
def test_addresses_touch_and_are_reused(driver):
    first, second, _ = (driver.get("cuMemAlloc_v2", 2 * PAGE) for _ in range(3))
    assert second == first + 2 * PAGE
    assert driver.status("cuMemFree_v2", first + 512) == INVALID_VALUE
    driver.call("cuMemFree_v2", second)
    assert driver.status("cuMemFree_v2", second) == INVALID_VALUE
    driver.call("cuMemFree_v2", first)
    assert driver.get("cuMemAlloc_v2", 4 * PAGE) == first


def hold_memory(driver):
    driver.get("cuMemAlloc_v2", 500 * MIB)
    print("holding", flush=True)
    sys.stdin.read()


BODIES["hold_memory"] = hold_memory


@simulated()
def test_processes_share_a_gpu_until_one_is_killed(driver):
    command = [sys.executable, __file__, "hold_memory"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as other:
        assert other.stdout.readline() == b"holding\n"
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


def test_a_bad_setting_is_refused():
    command = [RUN, sys.executable, __file__, "hold_memory"]
    result = subprocess.run(
        command,
        env=os.environ | {"CUSIM_CAPACITY": "lots"},
        input="",
        capture_output=True,
        text=True,
    )
    assert result.returncode == 2
    assert "CUSIM_CAPACITY" in result.stderr


def test_run_returns_the_status_and_removes_its_ledger():
    command = [RUN, "sh", "-c", 'echo "$CUSIM_LEDGER"; exit 7']
    result = subprocess.run(
        command, env=os.environ | {"CUSIM_LEDGER": ""}, capture_output=True, text=True
    )
    assert result.returncode == 7
    assert not Path(result.stdout.strip()).exists()


if __name__ == "__main__":
    BODIES[sys.argv[1]](Driver())
