"""What the recorder and the simulated device assume of the driver, a point for each answer.

A point's `result` is what the driver said, and `held` the bytes of the GPU's that are then alive.
"""

import os
import sys
from concurrent.futures import ThreadPoolExecutor
from ctypes import byref, c_int, c_size_t, c_uint64

from driver import call, enter_context, library, point

MIB = 1 << 20
PINNED_ON_GPU_0 = (c_int * 64)(1, 0, 1, 0)
POOL_THRESHOLD, POOL_RESERVED, POOL_USED = 4, 5, 7
GRAPH_USED, GRAPH_RESERVED = 0, 2
POINTER_DEVICE, POINTER_POOL = 9, 17
CAPTURE_GLOBAL, CAPTURE_RELAXED = 0, 2


def code(name, *arguments):
    return getattr(library(), name)(*arguments)


def make(name, *arguments):
    made = c_uint64()
    call(name, byref(made), *arguments)
    return made


def allocate(size):
    return make("cuMemAlloc_v2", c_size_t(size))


def pool_attribute(pool, attribute):
    value = c_uint64()
    call("cuMemPoolGetAttribute", pool, attribute, byref(value))
    return value.value


def graph_memory():
    values = c_uint64(), c_uint64()
    for attribute, value in zip((GRAPH_USED, GRAPH_RESERVED), values, strict=True):
        call("cuDeviceGetGraphMemAttribute", 0, attribute, byref(value))
    return [value.value for value in values]


def mistakes():
    address, block = c_uint64(), allocate(2 * MIB)
    attempt = "cuMemAlloc_v2", byref(address), c_size_t(MIB)
    with ThreadPoolExecutor(1) as thread:
        point("no context", held=2 * MIB, result=thread.submit(code, *attempt).result())
    if not (child := os.fork()):
        os._exit(code(*attempt))
    point("forked", held=2 * MIB, result=os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))
    point("no bytes", held=2 * MIB, result=code("cuMemAlloc_v2", byref(address), c_size_t(0)))
    point("free of null", held=2 * MIB, result=code("cuMemFree_v2", c_uint64(0)))
    point("free inside", held=2 * MIB, result=code("cuMemFree_v2", c_uint64(block.value + 512)))
    call("cuMemFree_v2", block)
    point("second free", held=0, result=code("cuMemFree_v2", block))
    again = allocate(2 * MIB)
    point("address reused", held=2 * MIB, result=again.value == block.value)
    call("cuMemFree_v2", again)


def look_ups():
    function, status = c_uint64(), c_int(-1)

    def look_up(name, version):
        arguments = name, byref(function), version, c_uint64(0), byref(status)
        return [code("cuGetProcAddress_v2", *arguments), bool(function.value), status.value]

    point("unknown name", held=0, result=look_up(b"cuNothing", 12000))
    point("too old a version", held=0, result=look_up(b"cuMemAllocAsync", 11000))
    point("too new a version", held=0, result=look_up(b"cuMemAlloc", 99000)[0])


def pools():
    pool = make("cuMemPoolCreate", PINNED_ON_GPU_0)

    def take(size):
        return make("cuMemAllocFromPoolAsync", c_size_t(size), pool, None)

    def pool_point(name, held):
        call("cuCtxSynchronize")
        sizes = [pool_attribute(pool, which) for which in (POOL_USED, POOL_RESERVED)]
        point(name, held=held, result=sizes)

    small = take(1000)
    pool_point("pool's first block", 1000)
    large = take(70 * MIB)
    pool_point("pool grown", 70 * MIB + 1000)
    found = c_uint64()
    call("cuPointerGetAttribute", byref(found), POINTER_POOL, large)
    point("pointer's pool", held=70 * MIB + 1000, result=found.value == pool.value)
    call("cuMemFreeAsync", large, None)
    pool_point("pool after a synchronize", 1000)
    call("cuMemFree_v2", small)
    pool_point("pool after a plain free", 0)
    call("cuMemPoolSetAttribute", pool, POOL_THRESHOLD, byref(c_uint64(2**64 - 1)))
    call("cuMemFreeAsync", take(70 * MIB), None)
    pool_point("pool under its threshold", 0)
    call("cuMemPoolTrimTo", pool, c_size_t(0))
    pool_point("pool trimmed", 0)
    last = take(64 * MIB)
    call("cuCtxSynchronize")
    point("pool destroyed in use", held=64 * MIB, result=code("cuMemPoolDestroy", pool))
    call("cuMemFreeAsync", last, None)
    call("cuCtxSynchronize")
    point("destroyed pool's last free", held=0)
    result = code("cuMemFreeAsync", plain := allocate(64 * MIB), None)
    if result:
        call("cuMemFree_v2", plain)
    call("cuCtxSynchronize")
    point("async free of a plain block", held=0, result=result)


def mapped_handle(size):
    address = make("cuMemAddressReserve", c_size_t(size), c_size_t(0), c_uint64(0), c_uint64(0))
    handle = make("cuMemCreate", c_size_t(size), PINNED_ON_GPU_0, c_uint64(0))
    call("cuMemMap", address, c_size_t(size), c_size_t(0), handle, c_uint64(0))
    return address, handle


def virtual_memory():
    size = 64 * MIB
    address, handle = mapped_handle(size)
    retained = make("cuMemRetainAllocationHandle", address)
    point("handle retained", held=size, result=retained.value == handle.value)
    point("half unmapped", held=size, result=code("cuMemUnmap", address, c_size_t(size // 2)))
    call("cuMemRelease", handle)
    call("cuMemUnmap", address, c_size_t(size))
    point("unmapped but retained", held=size)
    call("cuMemRelease", retained)
    point("handle gone", held=0)


def graphs():
    stream, graph = make("cuStreamCreate", 0), c_uint64()
    call("cuStreamBeginCapture_v2", stream, CAPTURE_GLOBAL)
    call("cuMemFreeAsync", make("cuMemAllocAsync", c_size_t(40 * MIB), stream), stream)
    call("cuStreamEndCapture", stream, byref(graph))
    executable = make("cuGraphInstantiateWithFlags", graph, c_uint64(0))
    point("graph instantiated", held=0, result=graph_memory())
    call("cuGraphLaunch", executable, stream)
    call("cuStreamSynchronize", stream)
    point("graph launched", held=graph_memory()[1], result=graph_memory())
    call("cuGraphExecDestroy", executable)
    call("cuGraphDestroy", graph)
    point("graph destroyed", held=graph_memory()[1], result=graph_memory())
    call("cuDeviceGraphMemTrim", 0)
    point("graphs trimmed", held=0, result=graph_memory())


def captures():
    """The code of each of the recorder's questions, and then of the capture's end."""
    stream, pool = make("cuStreamCreate", 0), make("cuMemPoolCreate", PINNED_ON_GPU_0)
    answer, block = (c_uint64 * 2)(), allocate(2 * MIB)
    questions = {
        "memory": ("cuMemGetInfo_v2", answer, answer),
        "pointer": ("cuPointerGetAttribute", answer, POINTER_DEVICE, block),
        "pool": ("cuMemPoolGetAttribute", pool, POOL_RESERVED, answer),
        "graphs": ("cuDeviceGetGraphMemAttribute", 0, GRAPH_RESERVED, answer),
    }
    for name, question in questions.items():
        codes = []
        for mode in (c_int(CAPTURE_GLOBAL), c_int(CAPTURE_RELAXED)):
            call("cuStreamBeginCapture_v2", stream, CAPTURE_GLOBAL)
            call("cuThreadExchangeStreamCaptureMode", byref(mode))
            asked = code(*question)
            call("cuThreadExchangeStreamCaptureMode", byref(mode))
            codes.append([asked, code("cuStreamEndCapture", stream, answer)])
        point(f"{name} asked in a capture", held=2 * MIB, result=codes)
    call("cuMemFree_v2", block)


def contexts():
    kept = make("cuCtxCreate_v2", 0, 0)
    allocate(64 * MIB)
    call("cuCtxDestroy_v2", kept)
    enter_context()
    point("context destroyed", held=0)

    size = 128 * MIB
    plain, pooled = allocate(64 * MIB), make("cuMemAllocAsync", c_size_t(256 * MIB), None)
    address, handle = mapped_handle(size)
    call("cuCtxSynchronize")
    point("before a reset", held=448 * MIB)
    call("cuDevicePrimaryCtxReset_v2", 0)
    enter_context()
    point("after a reset", held=384 * MIB)
    codes = [code("cuMemFree_v2", plain), code("cuMemFreeAsync", pooled, None)]
    codes += [code("cuMemUnmap", address, c_size_t(size)), code("cuMemRelease", handle)]
    call("cuCtxSynchronize")
    point("freed after a reset", held=0, result=codes)


enter_context()
call("cuMemFree_v2", allocate(1))  # the trace begins here
call("cuDriverGetVersion", byref(version := c_int()))
point("start", held=0, version=version.value)
for scene in sys.argv[1:]:
    globals()[scene]()
