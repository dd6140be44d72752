"""Stands for an installed package that loads weights in a pool of threads."""

import ctypes
import time
from concurrent.futures import ThreadPoolExecutor

driver = ctypes.CDLL("libcuda.so.1")


def take(size):
    context = ctypes.c_void_p()
    driver.cuDevicePrimaryCtxRetain(ctypes.byref(context), 0)
    driver.cuCtxSetCurrent(context)
    driver.cuMemAlloc_v2(ctypes.byref(ctypes.c_uint64()), size)


def take_later(size):
    time.sleep(0.1)
    take(size)


def load(sizes):
    executor = ThreadPoolExecutor(2)
    futures = [executor.submit(take, size) for size in sizes]
    while not all(future.done() for future in futures):  # busy, as with the weights that are in
        pass
    executor.shutdown()
