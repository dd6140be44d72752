"""Runs a test's body in a process on the simulated device, and calls the driver from there.

The driver reads its settings once per process, so each body gets a new interpreter: its test file,
started again with the body's name. That file ends by calling `run_body`.
"""

import ctypes
import os
import subprocess
import sys
from contextlib import contextmanager
from ctypes import byref, c_uint, c_uint64, c_void_p
from pathlib import Path

from support.sim_ledger import read_ledger

TESTS = Path(__file__).resolve().parents[1]
RUN = TESTS / "sim" / "run"

MIB = 1 << 20
CAPACITY = 1024 * MIB
CONTEXT = 100 * MIB
CHUNK = 32 * MIB
PAGE = MODULE = KERNEL = 2 * MIB

INVALID_VALUE, OUT_OF_MEMORY, NOT_INITIALIZED, NO_CONTEXT, NOT_READY = 1, 2, 3, 201, 600
INVALID_HANDLE, CAPTURE_UNSUPPORTED, CAPTURE_INVALIDATED = 400, 900, 901
ON_DEVICE, ON_HOST, AS_FILE = 1, 3, 1
RELEASE_THRESHOLD, RESERVED_MEM_CURRENT = 4, 5
GLOBAL_MODE, RELAXED_MODE = 0, 2

BODIES = {}


def simulated(**settings):
    """Turns a function of a Driver into a test that runs on a device with these settings."""

    def make_test(body):
        BODIES[body.__name__] = body

        def test():
            defaults = {"CUSIM_CAPACITY": "1G", "CUSIM_CONTEXT": "100M", "PYTHONPATH": str(TESTS)}
            command = [RUN, sys.executable, body.__code__.co_filename, body.__name__]
            subprocess.run(command, env=os.environ | defaults | settings, check=True, timeout=60)

        return test

    return make_test


class Process(ctypes.Structure):
    _fields_ = [("pid", c_uint), ("bytes", c_uint64), ("instances", c_uint * 2)]


class Library:
    """Passes every integer as 64 bits, which suits sizes, addresses and handles alike."""

    def __init__(self, soname):
        self.library = ctypes.CDLL(soname)

    def status(self, name, *arguments):
        widened = [c_uint64(value) if isinstance(value, int) else value for value in arguments]
        return self.library[name](*widened)

    def call(self, name, *arguments):
        status = self.status(name, *arguments)
        assert status == 0, f"{name} gave error {status}"

    def get(self, name, *arguments):
        """Calls a function whose first argument receives the answer."""
        answer = c_uint64()
        self.call(name, byref(answer), *arguments)
        return answer.value


class Driver(Library):
    def __init__(self):
        super().__init__("libcuda.so.1")
        self.call("cuInit", 0)
        self.call("cuCtxSetCurrent", self.get("cuDevicePrimaryCtxRetain", 0))

    def totals(self):
        return read_ledger()

    def free_bytes(self):
        return self.get("cuMemGetInfo_v2", byref(c_uint64()))

    def try_allocate(self, size):
        return self.status("cuMemAlloc_v2", byref(c_uint64()), size)


def nvml_processes(gpu):
    nvml = Library("libnvidia-ml.so.1")
    nvml.call("nvmlInit_v2")
    device, count, rows = c_void_p(), c_uint(8), (Process * 8)()
    nvml.call("nvmlDeviceGetHandleByIndex_v2", gpu, byref(device))
    nvml.call("nvmlDeviceGetComputeRunningProcesses_v3", device, byref(count), rows)
    return {row.pid: row.bytes for row in rows[: count.value]}


@contextmanager
def neighbour(size):
    """Another process, which holds a context and this many bytes."""
    command = [sys.executable, "-m", __name__, str(size)]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as other:
        assert other.stdout.readline() == b"holding\n"
        yield other


def run_body():
    BODIES[sys.argv[1]](Driver())


if __name__ == "__main__":
    Driver().get("cuMemAlloc_v2", int(sys.argv[1]))
    print("holding", flush=True)
    sys.stdin.read()
