"""The simulated device as a sandbox's, a MIG slice, an integrated GPU and one with a quota."""

import os
from ctypes import byref, c_uint64, create_string_buffer
from uuid import UUID

from support.simulated import (
    CAPACITY,
    CONTEXT,
    MIB,
    OUT_OF_MEMORY,
    Library,
    neighbour,
    nvml_processes,
    run_body,
    simulated,
)

INTEGRATED = 18
NVML_NOT_SUPPORTED, NVML_NOT_FOUND = 3, 6


def started_nvml():
    nvml = Library("libnvidia-ml.so.1")
    nvml.call("nvmlInit_v2")
    return nvml


@simulated(CUSIM_NVML="summed")
def test_a_sandbox_has_one_entry_under_a_foreign_pid(driver):
    with neighbour(500 * MIB):
        [(pid, used)] = nvml_processes(0).items()
    assert used == 2 * CONTEXT + 500 * MIB
    assert not os.path.exists(f"/proc/{pid}")


@simulated(CUSIM_MIG="1", CUSIM_GPUS="2")
def test_nvml_knows_a_slice_only_by_its_mig_name(driver):
    def uuid_of(function):
        raw = create_string_buffer(16)
        driver.call(function, raw, 1)
        return str(UUID(bytes=raw.raw)).encode()

    nvml, device, text = started_nvml(), c_uint64(), create_string_buffer(96)
    whole, part = uuid_of("cuDeviceGetUuid"), uuid_of("cuDeviceGetUuid_v2")
    for name in (b"GPU-" + part, b"MIG-" + whole):
        assert nvml.status("nvmlDeviceGetHandleByUUID", name, byref(device)) == NVML_NOT_FOUND
    for name in (b"MIG-" + part, b"GPU-" + whole):
        nvml.call("nvmlDeviceGetHandleByUUID", name, byref(device))
        nvml.call("nvmlDeviceGetUUID", device, text, len(text))
        assert text.value == name


@simulated(CUSIM_INTEGRATED="1", CUSIM_PAGE_CACHE="600M")
def test_an_integrated_gpu_shares_its_memory_with_the_host(driver):
    assert driver.get("cuDeviceGetAttribute", INTEGRATED, 0) == 1
    left = CAPACITY - CONTEXT - 600 * MIB
    managed = driver.get("cuMemAllocManaged", 100 * MIB, 1)
    pinned = driver.get("cuMemAllocHost_v2", 50 * MIB)
    assert driver.free_bytes() == left - 150 * MIB
    assert driver.try_allocate(left) == OUT_OF_MEMORY
    assert nvml_processes(0) == {os.getpid(): CONTEXT}
    driver.call("cuMemFree_v2", managed)
    driver.call("cuMemFreeHost", pinned)
    assert driver.try_allocate(left) == 0

    nvml, device = started_nvml(), c_uint64()
    nvml.call("nvmlDeviceGetHandleByIndex_v2", 0, byref(device))
    assert nvml.status("nvmlDeviceGetMemoryInfo", device, (c_uint64 * 3)()) == NVML_NOT_SUPPORTED


@simulated(CUSIM_PROCESS_LIMIT="300M")
def test_a_limit_refuses_one_process_with_plenty_free(driver):
    assert driver.try_allocate(300 * MIB - CONTEXT) == 0
    assert driver.try_allocate(2 * MIB) == OUT_OF_MEMORY
    assert driver.status("cuMemAllocAsync", byref(c_uint64()), 1, 0) == OUT_OF_MEMORY
    with neighbour(100 * MIB):
        assert driver.free_bytes() == CAPACITY - 300 * MIB - CONTEXT - 100 * MIB


if __name__ == "__main__":
    run_body()
