"""Lets a wheel that links NVIDIA's runtime statically run on the simulated device.

The real runtime needs the real driver's private tables. So each of its functions is made to jump,
in this process's memory, to a stand-in's. As with the real one, a tracer then sees no runtime
call, and the allocator's driver calls come from a library whose name starts with libc10_cuda.
"""

import ctypes
import mmap
import re
import shutil
import struct
import subprocess
from pathlib import Path

RUNTIME_FUNCTION = re.compile(
    r"^(cuda[A-Z]\w+|__cudaP\w+CallConfiguration) [tTW] (\w+)", re.MULTILINE
)


def load_addresses():
    addresses = {}
    for row in Path("/proc/self/maps").read_text().splitlines():
        span, _, _, _, _, *path = row.split(maxsplit=5)
        if path:
            addresses.setdefault(Path(path[0]), int(span.split("-")[0], 16))
    return addresses


def write_jump(address, target):
    code = struct.pack("<2sQ3s", b"\x49\xbb", target, b"\x41\xff\xe3")  # mov r11, target; jmp r11
    page = address - address % mmap.PAGESIZE
    access = mmap.PROT_READ | mmap.PROT_WRITE | mmap.PROT_EXEC
    length = ctypes.c_size_t(address + len(code) - page)
    if ctypes.CDLL(None).mprotect(ctypes.c_void_p(page), length, access):
        raise OSError("the static runtime's code cannot be made writable")
    ctypes.memmove(address, code, len(code))


def runtime_functions(library):
    command = ["nm", "--no-sort", "--defined-only", "--format=posix", library]
    symbols = subprocess.run(command, capture_output=True, text=True).stdout
    return {name: int(offset, 16) for name, offset in RUNTIME_FUNCTION.findall(symbols)}


def load_copy(stand_in, name):
    """Gives the addresses of its functions. dlsym would give a tracer's wrappers instead."""
    path = Path(shutil.copy(stand_in, name)).resolve()
    ctypes.CDLL(str(path))
    start = load_addresses()[path]
    return {function: start + offset for function, offset in runtime_functions(path).items()}


def redirect():
    loaded = load_addresses()
    (allocator,) = [path for path in loaded if path.name == "libc10_cuda.so"]
    if not runtime_functions(allocator):
        return
    (stand_in,) = [path for path in loaded if path.name.startswith("libcudart")]
    for library in loaded:
        functions = runtime_functions(library) if library.parent == allocator.parent else {}
        targets = load_copy(stand_in, f"{library.stem}-static-runtime.so") if functions else {}
        for name, offset in functions.items():
            write_jump(loaded[library] + offset, targets[name])
