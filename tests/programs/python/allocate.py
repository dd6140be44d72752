"""The least that allocates on the simulated device from Python. As a script it obeys its arguments.

  hold=MIB   allocates, or fails to        wait=FILE  waits until FILE exists
  gpu=N      moves to that GPU             touch=FILE creates FILE
  churn=N    allocates and frees N times   kill       ends as a launcher would end it
  quit       calls _exit                   elsewhere=MIB  allocates from another line
  give_up    goes on after a failure, and waits for its report

"{rank}" stands for RANK, and "N:" before an argument keeps it to that rank.
"""

import ctypes
import os
import signal
import sys
import time
from pathlib import Path

MIB = 1 << 20
DUMP = 4  # of cutrace.h

driver = ctypes.CDLL("libcuda.so.1")


def use_gpu(index):
    context = ctypes.c_void_p()
    assert driver.cuInit(0) == 0
    assert driver.cuDevicePrimaryCtxRetain(ctypes.byref(context), index) == 0
    assert driver.cuCtxSetCurrent(context) == 0


def allocate(mebibytes):
    address = ctypes.c_uint64()
    failed = driver.cuMemAlloc_v2(ctypes.byref(address), ctypes.c_size_t(mebibytes * MIB))
    return None if failed else address


def free(address):
    assert driver.cuMemFree_v2(address) == 0


def wait(path):
    while not Path(path).exists():
        time.sleep(0.01)


def give_up(_):
    free(allocate(1))
    ctypes.CDLL(None).cutrace_mark(DUMP, b"")


ACTIONS = {
    "give_up": give_up,
    "gpu": lambda index: use_gpu(int(index)),
    "hold": lambda size: allocate(int(size)),
    "churn": lambda times: [free(allocate(1)) for _ in range(int(times))],
    "wait": wait,
    "touch": lambda path: Path(path).touch(),
    "quit": lambda _: os._exit(1),
    "elsewhere": lambda size: allocate(int(size)),
    "kill": lambda _: os.kill(os.getpid(), signal.SIGKILL),
}


def main():
    rank = os.environ.get("RANK") or os.environ.get("OMPI_COMM_WORLD_RANK", "0")
    use_gpu(0)
    for argument in sys.argv[1:]:
        only, _, action = argument.replace("{rank}", rank).rpartition(":")
        name, _, value = action.partition("=")
        if only in ("", rank) and not name.startswith("--"):
            ACTIONS[name](value)


if __name__ == "__main__":
    main()
