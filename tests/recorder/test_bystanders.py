"""A program that takes no GPU memory runs as if the preload were not there."""

import shutil
import sys

import pytest
from support.harness import ROOT

THREADS_AND_FILES = (
    "import os; print(len(os.listdir('/proc/self/task')), os.listdir('/proc/self/fd'))"
)
ASKS_ABOUT_THE_GPU = """
import ctypes
driver, runtime = ctypes.CDLL("libcuda.so.1"), ctypes.CDLL("libcudart.so.13")
print(driver.cuInit(0), runtime.cudaSetDevice(0))
print(runtime.cudaFree(None), runtime.cudaDeviceSynchronize())
"""
COMPUTES = """
import decimal, multiprocessing, sqlite3, ssl, subprocess
with multiprocessing.get_context("fork").Pool(2) as pool:
    print(pool.map(abs, [-1, -2]), subprocess.run("false").returncode)
"""
COMMANDS = {
    "ls": ["ls", ROOT / "src", "missing"],
    "bash": ["bash", "-c", "(exit 3); echo $?; ls /proc/$$/task | wc -l; ls /proc/self/fd; exit 5"],
    "git": ["git", "diff", "--no-index", "--stat", ROOT / "LICENSE", ROOT / "Makefile"],
    "python": [sys.executable, "-c", THREADS_AND_FILES + COMPUTES],
    "python-with-a-context": [sys.executable, "-c", ASKS_ABOUT_THE_GPU + THREADS_AND_FILES],
}


@pytest.mark.parametrize("name", COMMANDS)
def test_no_file_thread_or_output(job, name):
    command = COMMANDS[name]
    if not shutil.which(command[0]):
        pytest.skip(f"{command[0]} is not installed")
    plain = job.run(*command, traced=False, status=None, CUTRACE_DIR=None)
    files = set(job.folder.iterdir())
    traced = job.run(*command, status=plain.returncode, CUTRACE_DIR=None)
    assert plain.stdout and "Traceback" not in plain.stderr
    assert (traced.stdout, traced.stderr) == (plain.stdout, plain.stderr)
    assert set(job.folder.iterdir()) == files
