"""The Python probe of `cutrace doctor`, which embeds it. usage: PYTHON FILE interpreter|torch

It also runs on versions that cutrace cannot read, so it keeps to the syntax of 3.6.
"""

import importlib
import importlib.util
import os
import platform
import sys

SIZE = 1 << 20
DUMP = 4  # of cutrace.h

held: "list[object]" = []


def print_fact(key: str, value: object = "") -> None:
    line = " ".join(str(value).splitlines())
    os.write(1, f"cutrace-fact {key} {line}\n".encode("utf-8", "backslashreplace"))


def allocate_from_driver() -> None:
    import ctypes  # not every build has it

    driver = ctypes.CDLL("libcuda.so.1")
    context, address = ctypes.c_void_p(), ctypes.c_uint64()
    error = (
        driver.cuInit(0)
        or driver.cuDevicePrimaryCtxRetain(ctypes.byref(context), 0)
        or driver.cuCtxSetCurrent(context)
        or driver.cuMemAlloc_v2(ctypes.byref(address), ctypes.c_size_t(SIZE))
    )
    if error:
        raise OSError(f"the driver gave error {error}")


def try_interpreter() -> None:
    print_fact("version", f"{platform.python_implementation()} {platform.python_version()}")
    for package in "torch", "jax", "tensorflow", "cupy":
        if importlib.util.find_spec(package):
            print_fact(f"has-{package}")
    allocate_from_driver()
    print_fact("allocated")


def search_for_holders() -> None:
    import ctypes

    mark = getattr(ctypes.PyDLL(None), "cutrace_mark", None)
    if mark:
        mark(DUMP, None)


def try_torch() -> None:
    torch = importlib.import_module("torch")
    print_fact("version", torch.__version__)
    if not torch.version.cuda:
        print_fact("built-for", "ROCm" if getattr(torch.version, "hip", None) else "the CPU only")
        return
    print_fact("cuda", torch.version.cuda)
    held.append(torch.empty(SIZE, dtype=torch.uint8, device="cuda"))
    print_fact("allocated")
    if hasattr(torch.cuda, "get_allocator_backend"):
        print_fact("backend", torch.cuda.get_allocator_backend())
    search_for_holders()


try:
    {"interpreter": try_interpreter, "torch": try_torch}[sys.argv[1]]()
except Exception as error:
    print_fact("problem", f"{type(error).__name__}: {error}"[:300])
print_fact("done")
