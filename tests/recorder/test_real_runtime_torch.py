"""NVIDIA's own runtime, shared and static, receives the hooks when it looks the driver up."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from support.clients import clients_environment
from support.harness import ROOT

SOURCE = ROOT / "tests/programs/pytorch/real_runtime.c"
FLAGS = ["-D_GNU_SOURCE", f"-I{ROOT}/tests/sim", SOURCE]


def compiler_for(runtime):
    if runtime == "nvcc":
        if not shutil.which("nvcc"):
            pytest.skip("needs nvcc")
        return ["nvcc", *FLAGS]
    with_torch = runtime in ("libcudart.so.13", "libcudart_static.a")
    environment = Path(sys.prefix) if with_torch else clients_environment()
    library = next(environment.glob(f"lib/python*/site-packages/nvidia/*/lib/{runtime}"))
    # An RPATH, unlike a RUNPATH, beats the LD_LIBRARY_PATH that leads to the stand-in.
    found_first = f"-Wl,--disable-new-dtags,-rpath,{library.parent}"
    return ["cc", *FLAGS, library, found_first, "-pthread", "-ldl", "-lrt"]


@pytest.mark.parametrize(
    "runtime",
    ["libcudart.so.11.0", "libcudart.so.12", "libcudart.so.13", "libcudart_static.a", "nvcc"],
)
def test_the_runtime_keeps_our_functions(job, runtime):
    program = job.folder / "real_runtime"
    subprocess.run([*compiler_for(runtime), "-o", program], check=True)
    status, *places = job.run(program, "find", traced=False).stdout.splitlines()
    assert status != "0", "this is the stand-in, and not NVIDIA's runtime"
    pairs = list(zip(*map(str.split, places), strict=True))
    assert pairs

    for pair in pairs:
        shutil.rmtree(job.out, ignore_errors=True)
        assert job.run(program, "call", *pair).stdout.split() == [status]
        (device,) = job.process()["devices"]
        assert (device["peak_allocated_bytes"], device["live_bytes"]) == (1200, 1000)
