"""One installed release of PyTorch, and jobs that run under it."""

import os
import subprocess
from functools import cached_property
from pathlib import Path

import pytest
from support import workloads
from support.harness import BUILD, recorder_lines

PROGRAMS = Path(__file__).resolve().parent / "programs"

FEATURES_SINCE = {
    "usage hook": (1, 10),
    "OOM hook": (1, 13),
    "backend:cudaMallocAsync": (2, 0),
    "expandable_segments:True": (2, 1),
    "dispatch modes": (2, 0),
    "dtype function": (2, 2),
    "request hook": (2, 6),  # or a release between this row and the last
}


class Release:
    def __init__(self, row):
        self.row = row
        self.folder = Path(os.environ["MATRIX_CACHE"]) / f"matrix-{row}"
        self.libraries = next(self.folder.glob("lib/python*/site-packages/torch/lib"))

    def has(self, feature):
        return tuple(map(int, self.row.split("."))) >= FEATURES_SINCE[feature]

    def need(self, feature):
        if feature and not self.has(feature):
            pytest.skip(f"PyTorch {self.row} has no {feature}")

    @cached_property
    def has_static_runtime(self):
        return "cudaMalloc" not in symbols(self.libraries / "libc10_cuda.so", "--undefined-only")


def symbols(library, kind):
    command = ["nm", "--dynamic", "--format=posix", kind, library]
    rows = subprocess.check_output(command, text=True).splitlines()
    return {row.split()[0].partition("@")[0] for row in rows}


class Runner:
    """Runs each scene once under one release, however many tests look at it."""

    def __init__(self, folders, release):
        self.release = release
        self.runner = workloads.Runner(
            folders,
            "sim-torch",
            CUSIM_STAND_INS=BUILD / "sim/matrix" / release.row,
            CUSIM_CAPACITY="1G",
            CUSIM_CONTEXT="100M",
            PYTHONPATH=workloads.SOURCES,
            USE_PYTORCH_KERNEL_CACHE=0,
        )

    def __call__(self, program, scene, allocator=None, **options):
        self.release.need(allocator)
        command = (self.release.folder / "bin/python", PROGRAMS / program, scene)
        return self.runner.command(*command, PYTORCH_CUDA_ALLOC_CONF=allocator, **options)


def assert_quiet(traced):
    assert recorder_lines(traced.stderr) == []
    assert traced.process["oom"] is None
    assert list(traced.job.out.glob("*.txt")) == []


def assert_reported_once(traced):
    """Returns the OOM, whose stack must be the one that the program noted as "failure"."""
    stack = traced.point("failure")["stack"]
    assert traced.process["oom_count"] == 1
    assert python_stack(traced.process["oom"]) == stack
    function, file, line = stack[0]
    (saved,) = traced.job.out.glob("*.txt")
    printed = "\n".join(recorder_lines(traced.stderr))
    assert printed.count(saved.name) == 1, printed
    assert f"{Path(file).name}:{line} {function}" in printed
    assert f"{Path(file).name}:{line} {function}" in saved.read_text()
    return traced.process["oom"]


def python_stack(site):
    return [[f["function"], f["file"], f["line"]] for f in site["stack"] if f["kind"] == "python"]


def site_of_size(sites, size):
    (site,) = [site for site in sites if site["bytes"] == size]
    return site
