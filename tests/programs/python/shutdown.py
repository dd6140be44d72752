"""Allocates at each stage of the interpreter's exit, the last with no interpreter left."""

import atexit
import ctypes
import gc
import os
import sys

from oracle import allocate


class Dying:
    def __del__(self, allocate=allocate, finalizing=sys.is_finalizing, write=os.write):
        write(2, b"finalizing\n" if finalizing() else b"running\n")
        allocate()


gc.set_threshold(10**9)  # leaves the cycle to the last collection
atexit.register(allocate)
survivor = Dying()
cycle = Dying()
cycle.me = cycle
del cycle

# An exit handler's arguments are (argument, status), which cudaMalloc takes as (address, size).
libc = ctypes.CDLL(None)
libc.malloc.restype = ctypes.c_void_p
cuda_malloc = ctypes.CDLL("libcudart.so.13").cudaMalloc
libc["__cxa_atexit"](cuda_malloc, ctypes.c_void_p(libc.malloc(8)), None)
sys.exit(int(sys.argv[1]))
