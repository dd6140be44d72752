"""Stand-ins for libraries that take GPU memory by themselves: one small binary that calls the
driver, loaded from the path that the real library has."""

import ctypes
import shutil
from pathlib import Path

from support.harness import PROGRAMS

PATHS = {
    "jax": "jax_plugins/xla_cuda12/xla_cuda_plugin.so",
    "tensorflow": "tensorflow/libtensorflow_framework.so.2",
    "faiss": "faiss/libfaiss_gpu.so",
    "cufft": "nvidia/cufft/lib/libcufft.so.11",
}


class Library:
    def __init__(self, name):
        path = Path("site-packages", PATHS[name]).resolve()
        path.parent.mkdir(parents=True)
        self.name, self.binary = name, ctypes.CDLL(shutil.copy(PROGRAMS / "taker.so", path))
        driver, context = ctypes.CDLL("libcuda.so.1"), ctypes.c_void_p()
        assert driver.cuDevicePrimaryCtxRetain(ctypes.byref(context), 0) == 0
        assert driver.cuCtxSetCurrent(context) == 0

    def allocate(self, mebibytes):
        if self.binary.take(mebibytes):
            raise RuntimeError(f"{self.name}: out of memory")
