"""Reports tensors as PyTorch would, at places that the tests know. usage: story.py LIBC10 SCENE...

`fragment` leaves two segments, in MiB, with rank R's `cached` tensor R MiB larger:

    | weights 16 | hole 24 | cached 4+R | hole 20-R |     | empty 32 |
"""

import ctypes
import os
import sys
import time

from allocate import MIB, allocate, use_gpu

ON_GPU_0 = 1
RANK = int(os.environ.get("RANK", 0))

ctypes.CDLL(sys.argv[1], ctypes.RTLD_GLOBAL)
report = ctypes.CDLL(None)["_ZN3c1027reportMemoryUsageToProfilerEPvlmmNS_6DeviceE"]
report.argtypes = [ctypes.c_int64] * 4 + [ctypes.c_uint16]
report_oom = ctypes.CDLL(None)["_ZN3c1027reportOutOfMemoryToProfilerElmmNS_6DeviceE"]
report_oom.argtypes = [ctypes.c_int64] * 3 + [ctypes.c_uint16]
totals = {"allocated": 0, "reserved": 0}


def segment(size):
    totals["reserved"] += size * MIB
    return allocate(size).value


def tensor(address, size):
    """The arguments of `report`, which each caller makes on a line of its own."""
    totals["allocated"] += size
    return address, size, *totals.values(), ON_GPU_0


def rest(name):
    """A stretch of time in which nothing changes, for a test to click on."""
    start = time.monotonic_ns()
    time.sleep(0.3)
    print(name, (start + time.monotonic_ns()) // 2)


def weights(address):
    report(*tensor(address, 16 * MIB))


def activations(address, size):
    report(*tensor(address, size * MIB))


def cached(address):
    report(*tensor(address, (4 + RANK) * MIB))


def forward(first):
    activations(first + 16 * MIB, 24)
    cached(first + 40 * MIB)
    rest("forward")


def fragment():
    first = segment(64)
    weights(first)
    forward(first)
    second = segment(32)
    activations(second, 30)
    activations(second, -30)
    activations(first + 16 * MIB, -24)
    rest("fragmented")


def fail():
    report_oom(40 * MIB, *totals.values(), ON_GPU_0)


def persist():
    """Fails again and again, with one more small tensor each time."""
    first = segment(64)
    for index in range(100):
        report(*tensor(first + 512 * index, 512))
        fail()


def crowd():
    """More live blocks than a small page has room for."""
    first = segment(64)
    for index in range(60_000):
        report(*tensor(first + 1024 * index, 512))


def leak():
    """Each step keeps one more MiB, and needs 8 more for a while."""
    first = segment(64)
    for step in range(40):
        activations(first + 56 * MIB, 8)
        if step == 24:
            rest("step-25")
        report(*tensor(first + step * MIB, MIB))
        activations(first + 56 * MIB, -8)


def splinter():
    """Ten segments, each pinned by one small tensor, on a GPU that has no room for another."""
    for _ in range(10):
        cached(segment(64) + 30 * MIB)


def named():
    """Allocates under the file and function names in the environment."""
    code = weights.__code__.replace(co_filename=os.environ["FILE"], co_name=os.environ["FUNCTION"])
    type(weights)(code, globals())(segment(64))


use_gpu(0)
for scene in sys.argv[2:]:
    globals()[scene]()
