"""A job for `cutrace fit` that needs no PyTorch: each step reports one tensor of 10 MiB a sample,
or of 20 on a second GPU.

usage: stepping.py LIBRARIES SIZE [HABIT...]

It leaves files in the folder `work`: NAME.begun and NAME.ended around each save, and a PID.pid
for each of its processes.
"""

import ctypes
import itertools
import os
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path

import cutrace
from allocate import MIB, use_gpu

ON_GPU_0 = 1
size, habits = int(sys.argv[2]), sys.argv[3:]
work, saves = Path("work"), itertools.count()
work.mkdir(exist_ok=True)
(work / f"{os.getpid()}.pid").touch()

ctypes.CDLL(f"{sys.argv[1]}/libtorch_cpu.so", ctypes.RTLD_GLOBAL)
allocator = ctypes.CDLL(f"{sys.argv[1]}/libc10_cuda.so")
allocator.take_segment.restype = ctypes.c_uint64
report = ctypes.CDLL(None)["_ZN3c1027reportMemoryUsageToProfilerEPvlmmNS_6DeviceE"]
report.argtypes = [ctypes.c_int64] * 4 + [ctypes.c_uint16]


def save(gap, writing):
    """Two files, with none open before, between and after them."""
    name = f"{size}-{os.getpid()}-{next(saves)}"
    (work / f"{name}.begun").touch()
    for part in "model", "optimizer":
        time.sleep(gap)
        with (work / f"{name}.{part}").open("wb", buffering=0) as file:
            file.write(b"first half")
            time.sleep(writing)
            file.write(b"second half")
    (work / f"{name}.ended").touch()


def save_and_exit(*_):
    save(0.5, 0.2)
    sys.exit(0)


if "helpers" in habits:
    for options in {}, {"start_new_session": True}:
        (work / f"{subprocess.Popen(['sleep', '600'], **options).pid}.pid").touch()
if "saves-when-told" in habits:
    signal.signal(signal.SIGTERM, save_and_exit)
if "deaf" in habits:
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
if "logs" in habits:
    log = (work / "log").open("a", buffering=1)

gpu = int(os.environ.get("RANK") or os.environ.get("GPU", 0))
use_gpu(gpu)
tensor, device = 10 * MIB * size * (1 + gpu), ON_GPU_0 + (gpu << 8)
address = allocator.take_segment(ctypes.c_size_t(tensor))
for step in range(5 if "ends" in habits else 10**9):
    cutrace.step()
    report(address, tensor, tensor, tensor, device)
    time.sleep(0.005)
    report(address, -tensor, 0, tensor, device)
    if "logs" in habits:
        print(step, file=log)
    if "saves" in habits:
        save(0.05, 0.02)
    if "saves-in-background" in habits and step == 1:
        threading.Thread(target=save, args=(0.1, 0.8), daemon=True).start()
    if "fails" in habits and size > 2:
        sys.exit("the data is missing \x1b[2J")
