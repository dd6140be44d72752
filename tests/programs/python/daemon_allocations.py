"""Exits while daemon threads allocate and free."""

import ctypes
import threading

from oracle import allocate, attach, driver, take

THREADS = 3
ready = threading.Barrier(THREADS + 1)


def churn(depth):
    if depth:
        return churn(depth - 1)
    attach()
    allocate()
    ready.wait()
    while True:
        driver.cuMemFree_v2(ctypes.c_uint64(take(1)))


for depth in range(THREADS):
    threading.Thread(target=churn, args=(depth,), daemon=True).start()
ready.wait()
