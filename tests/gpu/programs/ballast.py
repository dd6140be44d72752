"""Prints the GPU's name. For each number read, leaves that much free, and prints what is."""

import ctypes
import sys

from driver import call, enter_context, free_bytes, library

PAGE = 2 << 20

enter_context()
name = ctypes.create_string_buffer(256)
call("cuDeviceGetName", name, len(name), 0)
print(name.value.decode(), flush=True)

held = []
for room in map(int, sys.stdin):
    while held and free_bytes() < room:
        call("cuMemFree_v2", held.pop())
    # The last pages that the driver calls free may not be had.
    size = 512 * PAGE
    while size >= PAGE:
        address = ctypes.c_uint64()
        wanted = free_bytes() - size >= room
        if wanted and not library().cuMemAlloc_v2(ctypes.byref(address), ctypes.c_size_t(size)):
            held.append(address)
        else:
            size //= 2
    print(free_bytes(), flush=True)
