"""Asks for driver functions by one of the calls that look them up, and prints JSON.

usage: entry_points.py LOOK_UP RUNTIME table | use VERSION
"""

import ctypes
import json
import os
import sys
from ctypes import CFUNCTYPE, byref, c_char_p, c_int, c_uint64, c_void_p

from support.sim_ledger import read_ledger

NAMES = [
    *("cuMemAlloc", "cuMemFree", "cuMemAllocAsync", "cuCtxCreate", "cuGetProcAddress", "cuInit"),
    *("cuMemAlloc_v2", "cuNoSuchCall", ""),
]
VERSIONS = [
    0,
    2000,
    3010,
    3020,
    11010,
    11020,
    11030,
    11040,
    12000,
    12050,
    13000,
    13090,
    14000,
    15000,
]
LEGACY, PER_THREAD = 1, 2

look_up_name, runtime_path, mode, *arguments = sys.argv[1:]
driver, runtime = ctypes.CDLL("libcuda.so.1"), ctypes.CDLL(runtime_path)


def look_up(name, version, flags=0):
    function, outcome = c_void_p(), c_int(-1)
    call = (runtime if look_up_name.startswith("cuda") else driver)[look_up_name]
    versions = [] if look_up_name.removesuffix("_ptsz") == "cudaGetDriverEntryPoint" else [version]
    status = call(name.encode(), byref(function), *versions, c_uint64(flags), byref(outcome))
    return status, outcome.value, function.value


def owner(function):
    info = (c_char_p * 4)()
    found = function and ctypes.CDLL(None).dladdr(c_void_p(function), info)
    return os.path.basename(info[0].decode()) if found else None


def table():
    for name in NAMES:
        for version in VERSIONS:
            for flags in range(4):
                status, outcome, function = look_up(name, version, flags)
                yield [name, version, flags, status, outcome, owner(function)]


def call(name, version, flags, *values):
    status, _, function = look_up(name, version, flags)
    assert status == 0 and function
    widened = [c_uint64(value) if isinstance(value, int) else value for value in values]
    return CFUNCTYPE(c_int)(function)(*widened)


def use(version):
    """`version` is also the runtime's, for the calls that take none."""
    handle = c_uint64()
    assert runtime.cudaFree(None) == 0
    results = {}
    for flags in (LEGACY, PER_THREAD, 0):
        assert call("cuMemAllocAsync", version, flags, byref(handle), 100, 0) == 0
        # Only the per-thread stream can be captured.
        results[f"capture {flags}"] = call("cuStreamBeginCapture", version, flags, 0, 0)
        call("cuStreamEndCapture", version, flags, 0, byref(handle))

    def allocate(size):
        order = (size, byref(handle)) if version >= 14000 else (byref(handle), size)
        assert call("cuMemAlloc", version, 0, *order) == 0

    allocate(1000)
    before_device = 1 if version < 11040 else 3 if version < 12050 else 2
    assert call("cuCtxCreate", version, 0, byref(handle), *[0] * before_device, 0) == 0
    context = handle.value
    allocate(20000)
    assert call("cuCtxDestroy", version, 0, context) == 0
    # The second GPU is full, and the report must name it.
    assert call("cuCtxCreate", version, 0, byref(handle), *[0] * before_device, 1) == 2
    return results | {"allocated": read_ledger().allocated}


print(json.dumps(list(table()) if mode == "table" else use(int(arguments[0]))))
