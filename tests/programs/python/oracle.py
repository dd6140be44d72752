"""Allocates on the simulated device, and prints the interpreter's own account of each stack.

The programs in this folder run on every supported Python, and so keep to the syntax of 3.7.
"""

import ctypes
import itertools
import os
import sys

driver = ctypes.CDLL("libcuda.so.1")  # ctypes releases the GIL around each call
context = ctypes.c_void_p()
assert driver.cuInit(0) == 0
assert driver.cuDevicePrimaryCtxRetain(ctypes.byref(context), 0) == 0


def attach():
    assert driver.cuCtxSetCurrent(context) == 0


attach()

OUTPUT, INPUT = (2,), (1,)

# Has no frame of its own. Write `take(note())`, on one line.
take = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.POINTER(ctypes.c_uint64), ctypes.c_size_t)(
    ("cuMemAlloc_v2", driver), (OUTPUT, INPUT)
)

SIZES = itertools.count(1000)


# The defaults outlive the module's globals, for calls during shutdown.
def note(depth=1, sizes=SIZES, get_frame=sys._getframe, write=os.write, next=next, ascii=ascii):
    """Prints a new size with the caller's stack, and returns the size."""
    frame, stack, size = get_frame(depth), [], next(sizes)
    while frame:
        stack.append((frame.f_code.co_filename, frame.f_code.co_name, frame.f_lineno))
        frame = frame.f_back
    write(1, (ascii((size, stack)) + "\n").encode())
    return size


def allocate(*_, take=take, note=note):
    take(note())
    return 0
