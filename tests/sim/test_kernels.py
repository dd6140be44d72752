"""Lazy loading and stacks on the simulated device, without PyTorch."""

from ctypes import Structure, byref, c_int, c_uint, c_uint64, c_void_p

from support.simulated import (
    CAPACITY,
    CONTEXT,
    INVALID_HANDLE,
    KERNEL,
    MIB,
    MODULE,
    OUT_OF_MEMORY,
    Library,
    run_body,
    simulated,
)

SHAPE = (1, 1, 1, 1, 1, 1, 0)
CONFIG = (c_int * 16)(*SHAPE)
STACK_SIZE, MULTIPROCESSORS, THREADS_EACH = 0, 16, 39


class Dim3(Structure):
    _fields_ = [(axis, c_uint) for axis in "xyz"]


def assert_loads_once(driver, library, name, *arguments):
    """The call fails on a full card, loads its kernel once there is room, and then needs none."""
    before = driver.totals().modules
    ballast = driver.get("cuMemAlloc_v2", driver.free_bytes())
    assert library.status(name, *arguments) == OUT_OF_MEMORY, name
    driver.call("cuMemFree_v2", ballast)
    library.call(name, *arguments)
    ballast = driver.get("cuMemAlloc_v2", driver.free_bytes())
    library.call(name, *arguments)
    driver.call("cuMemFree_v2", ballast)
    assert driver.totals().modules == before + KERNEL, name


@simulated()
def test_each_driver_call_that_needs_a_kernel_loads_it(driver):
    library = driver.get("cuLibraryLoadData", b"image", *[0] * 6)
    answer, kernel = byref(c_uint64()), object()
    launches = {
        "cuLaunchKernel": (kernel, *SHAPE, 0, 0, 0),
        "cuLaunchKernelEx": (CONFIG, kernel, 0, 0),
        "cuLaunchCooperativeKernel": (kernel, *SHAPE, 0, 0),
    }
    calls = {
        **launches,
        **{f"{name}_ptsz": arguments for name, arguments in launches.items()},
        "cuFuncLoad": (kernel,),
        "cuFuncGetAttribute": (answer, 0, kernel),
        "cuFuncSetAttribute": (kernel, 8, 1),
        "cuKernelGetFunction": (answer, kernel),
    }
    for name, arguments in calls.items():
        fresh = driver.get("cuLibraryGetKernel", library, name.encode())
        assert_loads_once(driver, driver, name, *(fresh if a is kernel else a for a in arguments))
    module = driver.get("cuModuleLoadData", b"image")
    assert_loads_once(driver, driver, "cuModuleGetFunction", answer, module, b"name")


def launch_through_the_runtime(driver):
    runtime, one = Library("libcudart.so.13"), Dim3(1, 1, 1)
    functions = iter(range(1, 100))
    for suffix in ("", "_ptsz"):
        for name, *arguments in [
            ("cudaLaunchKernel", next(functions), one, one, 0, 0, 0),
            ("cudaLaunchCooperativeKernel", next(functions), one, one, 0, 0, 0),
            ("cudaLaunchKernelExC", CONFIG, next(functions), 0),
        ]:
            assert_loads_once(driver, runtime, name + suffix, *arguments)
            assert [runtime.status("cudaGetLastError") for _ in range(2)] == [OUT_OF_MEMORY, 0]


test_the_runtime_launches_through_the_driver = simulated()(launch_through_the_runtime)


@simulated(CUSIM_KERNEL="5M")
def test_a_kernel_is_loaded_for_each_context_and_goes_with_it_or_its_library(driver):
    library = driver.get("cuLibraryLoadData", b"image", *[0] * 6)
    kernel = driver.get("cuLibraryGetKernel", library, b"name")
    assert driver.totals().modules == MODULE
    driver.call("cuFuncLoad", kernel)
    context = driver.get("cuCtxCreate_v2", 0, 0)
    driver.call("cuFuncLoad", kernel)
    assert driver.totals().modules == MODULE + 10 * MIB
    driver.call("cuCtxDestroy_v2", context)
    assert driver.totals().modules == MODULE + 5 * MIB
    driver.call("cuLibraryUnload", library)
    assert driver.free_bytes() == CAPACITY - CONTEXT
    assert driver.status("cuFuncLoad", c_void_p(kernel)) == INVALID_HANDLE


@simulated()
def test_a_larger_stack_takes_memory_for_every_thread(driver):
    threads = driver.get("cuDeviceGetAttribute", MULTIPROCESSORS, 0)
    threads *= driver.get("cuDeviceGetAttribute", THREADS_EACH, 0)
    driver.call("cuCtxSetLimit", STACK_SIZE, 2048)
    assert driver.totals().context == CONTEXT + 1024 * threads
    assert driver.status("cuCtxSetLimit", STACK_SIZE, 64 << 10) == OUT_OF_MEMORY
    assert driver.get("cuCtxGetLimit", STACK_SIZE) == 2048
    driver.call("cuDevicePrimaryCtxReset_v2", 0)
    assert driver.totals().context == 0


if __name__ == "__main__":
    run_body()
