"""Takes memory through a third-party client of the driver, then runs out.

usage: driver_clients.py cuda-bindings | numba
Prints, as JSON, the ledger at several times.
"""

import json
import sys
import time

from support.sim_ledger import read_ledger

MIB = 1 << 20
points = []


def note():
    ledger = read_ledger()
    points.append(
        [time.monotonic_ns(), ledger.allocated, ledger.reserved, ledger.managed, ledger.pinned]
    )
    read_ledger()  # lets a microsecond pass before the next call


def with_cuda_bindings():
    from cuda.bindings import driver

    def checked(answer):
        assert answer[0] == 0, answer
        return answer[-1]

    checked(driver.cuInit(0))
    checked(driver.cuCtxSetCurrent(checked(driver.cuDevicePrimaryCtxRetain(0))))
    stream = checked(driver.cuStreamCreate(0))
    properties = driver.CUmemAllocationProp()
    properties.type = driver.CUmemAllocationType.CU_MEM_ALLOCATION_TYPE_PINNED
    properties.location.type = driver.CUmemLocationType.CU_MEM_LOCATION_TYPE_DEVICE

    checked(driver.cuMemAlloc(100 * MIB))  # the weights
    direct = checked(driver.cuMemAlloc(7 * MIB))
    note()
    pooled = checked(driver.cuMemAllocAsync(5 * MIB, stream))
    handle = checked(driver.cuMemCreate(4 * MIB, properties, 0))
    checked(driver.cuMemAllocManaged(3 * MIB, 1))
    checked(driver.cuMemHostAlloc(2 * MIB, 0))
    note()
    checked(driver.cuMemFree(direct))
    checked(driver.cuMemFreeAsync(pooled, stream))
    checked(driver.cuMemRelease(handle))
    note()
    checked(driver.cuStreamSynchronize(stream))
    note()
    assert driver.cuMemAlloc(2048 * MIB)[0] == 2  # too much


def with_numba():
    from numba import cuda
    from numba.cuda.cudadrv.driver import CudaAPIError

    kept = [cuda.device_array(100 * MIB, "uint8")]  # the weights
    scratch = cuda.device_array(7 * MIB, "uint8")
    note()
    kept += [cuda.managed_array(3 * MIB, "uint8"), cuda.pinned_array(2 * MIB, "uint8")]
    note()
    del scratch
    cuda.current_context().memory_manager.deallocations.clear()
    note()
    try:
        cuda.device_array(2048 * MIB, "uint8")  # too much
    except CudaAPIError as error:
        assert error.code == 2


{"cuda-bindings": with_cuda_bindings, "numba": with_numba}[sys.argv[1]]()
print(json.dumps(points))
