"""The few driver calls that the programs without PyTorch need."""

import ctypes
import functools
import json
import sys
import time


@functools.cache
def library():
    try:
        return ctypes.CDLL("libcuda.so.1")
    except OSError as error:
        sys.exit(f"the NVIDIA driver cannot be loaded ({error})")


def call(name, *arguments):
    if code := getattr(library(), name)(*arguments):
        sys.exit(f"{name} failed with CUDA error {code}")


def enter_context():
    context = ctypes.c_void_p()
    call("cuInit", 0)
    call("cuDevicePrimaryCtxRetain", ctypes.byref(context), 0)
    call("cuCtxSetCurrent", context)


def free_bytes():
    free, capacity = ctypes.c_size_t(), ctypes.c_size_t()
    call("cuMemGetInfo_v2", ctypes.byref(free), ctypes.byref(capacity))
    return free.value


def point(name, **facts):
    facts |= {"name": name, "time": time.monotonic_ns(), "free": free_bytes()}
    print(json.dumps(facts | {"line": sys._getframe(1).f_lineno}), flush=True)
