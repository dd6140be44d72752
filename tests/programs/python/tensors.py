"""Reports tensors as PyTorch would, and prints the bytes that each line keeps.

usage: tensors.py LIBC10 exit|kill
"""

import ctypes
import json
import os
import signal
import sys

from allocate import MIB, allocate, use_gpu

SEGMENT, ON_GPU_0 = 64 * MIB, 1

ctypes.CDLL(sys.argv[1], ctypes.RTLD_GLOBAL)
report = ctypes.CDLL(None)["_ZN3c1027reportMemoryUsageToProfilerEPvlmmNS_6DeviceE"]
report.argtypes = [ctypes.c_int64] * 4 + [ctypes.c_uint16]

use_gpu(0)
base = allocate(SEGMENT // MIB).value
allocate(100)  # another library's
report(base, 5 * MIB, 5 * MIB, SEGMENT, ON_GPU_0)
first = sys._getframe().f_lineno - 1
for size in range(MIB, 30 * MIB, MIB):
    report(base + 5 * MIB, size, 5 * MIB + size, SEGMENT, ON_GPU_0)
    report(base + 5 * MIB, -size, 5 * MIB, SEGMENT, ON_GPU_0)
report(base + 5 * MIB, 2 * MIB, 7 * MIB, SEGMENT, ON_GPU_0)
second = sys._getframe().f_lineno - 1

live = [(first, 5 * MIB), (second, 2 * MIB)]
print(json.dumps({"live": live, "peak": 5 * MIB + size, "reserved": SEGMENT}), flush=True)
if sys.argv[2] == "kill":
    os.kill(os.getpid(), signal.SIGKILL)
