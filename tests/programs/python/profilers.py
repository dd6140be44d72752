"""Reuses code's addresses beside a profiler that wraps the code type's destructor, as vmprof does.

usage: profilers.py PROFILER first|second

`first` wraps it before the recorder starts. `second` does so afterwards, and calls Python's own.
"""

import ctypes
import sys
import types

from oracle import allocate
from shapes import reused_addresses

TP_DEALLOC = 48
slot = ctypes.c_void_p.from_address(id(types.CodeType) + TP_DEALLOC)
pythons_own = slot.value
wrap = ctypes.CDLL(sys.argv[1]).wrap_destructor
wrap.restype = ctypes.c_void_p
profilers = wrap(slot)

if sys.argv[2] == "second":
    allocate()
    assert slot.value != pythons_own
slot.value = profilers
reused_addresses()
assert slot.value == profilers
slot.value = pythons_own
reused_addresses()
