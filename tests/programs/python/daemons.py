"""Exits while daemon threads are inside the recorder's walk. usage: daemons.py READER"""

import ctypes
import gc
import os
import sys
import threading
import time

reader = ctypes.CDLL(sys.argv[1])
assert reader.reader_start() & 1
reader.reader_walk.argtypes = [ctypes.c_uint64]
THREADS = 3
ready = threading.Barrier(THREADS + 1)


def descend(depth):
    if depth:
        return descend(depth - 1)
    ready.wait()
    reader.reader_walk(1 << 60)


# On one core, a thread is always stopped in mid-walk while the main one frees its state.
os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
for _ in range(THREADS):
    threading.Thread(target=descend, args=(400,), daemon=True).start()
ready.wait()
reader.reader_walk(100000)


class Lingering:
    """Lets the threads run on after finalization has freed their states."""

    def __del__(self, pause=time.sleep):
        pause(0.05)


gc.set_threshold(10**9)  # leaves the cycle to the last collection
cycle = Lingering()
cycle.me = cycle
del cycle
