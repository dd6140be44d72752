"""Exits while daemon threads are inside the recorder's walk. usage: daemons.py READER"""

import ctypes
import os
import sys
import threading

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


# On one core, a thread is always stopped in mid-walk while the main one frees its frames.
os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
for _ in range(THREADS):
    threading.Thread(target=descend, args=(400,), daemon=True).start()
ready.wait()
reader.reader_walk(1000000)

# Lets them run on afterwards, as a real job's exit handlers would.
libc = ctypes.CDLL(None)
libc["__cxa_atexit"](libc.usleep, ctypes.c_void_p(50000), None)
