"""Asks a driver for functions in every way, and prints JSON. It never calls cuInit.

usage: real_driver.py LIBRARY LOOK_UP_NAMES EXPORTED_NAMES, the last two joined by commas

A function is given as [file, offset, what it returns for blank arguments].
"""

import ctypes
import functools
import json
import os
import sys
from ctypes import CFUNCTYPE, byref, c_char_p, c_int, c_uint64, c_void_p

VERSIONS = [0, *(1000 * major + 10 * minor for major in range(2, 15) for minor in range(10))]
FLAGS = range(4)  # the default, the legacy stream, the per-thread stream, and both
MOST_ARGUMENTS = 16

path, look_up_names, exported_names = sys.argv[1:]
driver, program = ctypes.CDLL(path, ctypes.RTLD_GLOBAL), ctypes.CDLL(None)


class Place(ctypes.Structure):
    _fields_ = [("file", c_char_p), ("base", c_void_p), ("name", c_char_p), ("at", c_void_p)]


@functools.cache
def describe(function):
    if not function:
        return None
    place = Place()
    assert program.dladdr(c_void_p(function), byref(place))
    # Before cuInit only cuGetProcAddress reads through a pointer, and only its first two.
    blanks = [ctypes.create_string_buffer(256) for _ in range(2)]
    result = CFUNCTYPE(c_int)(function)(*blanks, *[c_uint64(0)] * (MOST_ARGUMENTS - 2))
    return [os.path.basename(place.file.decode()), function - place.base, result]


def ask(look_up, name, version, flags):
    function, outcome = c_void_p(), c_int(-1)
    status = look_up(name.encode(), byref(function), version, c_uint64(flags), byref(outcome))
    return status, outcome.value, function.value


def symbol(library, name):
    return describe(ctypes.cast(getattr(library, name, None), c_void_p).value)


def look_ups():
    """A runtime asks the driver for cuGetProcAddress itself, and goes on with that."""
    newer = CFUNCTYPE(c_int)(ask(driver.cuGetProcAddress_v2, "cuGetProcAddress", 12000, 0)[2])
    for route, look_up in (("first", driver.cuGetProcAddress), ("newer", newer)):
        for name in look_up_names.split(","):
            for version in VERSIONS:
                for flags in FLAGS:
                    *answer, function = ask(look_up, name, version, flags)
                    yield [[name, version, flags, route], answer, describe(function)]


own_version = c_int()
assert driver.cuDriverGetVersion(byref(own_version)) == 0
names = exported_names.split(",")
found = {
    "version": own_version.value,
    "look_ups": list(look_ups()),
    "by_handle": {name: symbol(driver, name) for name in names},
    "by_scope": {name: symbol(program, name) for name in names},
}
print(json.dumps(found))
