"""Runs programs under the recorder, and reads their traces through the CLI."""

import itertools
import json
import os
import re
import resource
import subprocess
import time
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
TESTS = ROOT / "tests"
BUILD = (ROOT / os.environ.get("CUTRACE_TEST_BUILD", "build")).resolve()
LIBRARY = BUILD / "libcutrace.so"
CLI = BUILD / "cutrace"
PROGRAMS = BUILD / "programs"
ALLOCATE = ROOT / "tests/programs/python/allocate.py"
SIM_RUN = ROOT / "tests/sim/run"

# A whole program for `python -c`.
ONE_ALLOCATION = """
import ctypes
assert ctypes.CDLL("libcudart.so.13").cudaMalloc(ctypes.byref(ctypes.c_void_p()), 4096) == 0
"""

KIB, MIB, GIB = 1 << 10, 1 << 20, 1 << 30

# `make test-long` runs whole what `make test` samples.
LONG = os.environ.get("CUTRACE_TEST_LONG") == "1"

INHERITED_BY_MISTAKE = ("CUTRACE_", "CUSIM_", "PYTORCH_", "SLURM_", "LD_PRELOAD", "RANK", "COLUMNS")


def sample(quick, whole):
    return whole if LONG else quick


def clean_environment():
    return {k: v for k, v in os.environ.items() if not k.startswith(INHERITED_BY_MISTAKE)}


def cutrace(*arguments, status=0, cwd=None, **environment):
    """Runs the CLI and checks its exit status, unless `status` is None."""
    result = subprocess.run(
        [CLI, *map(str, arguments)],
        env=clean_environment() | environment,
        cwd=cwd,
        capture_output=True,
        text=True,
        timeout=120,
    )
    assert status is None or result.returncode == status, result.stderr
    return result


def report_within_limits(path):
    """Runs `cutrace report` in 256 MiB. The limit on processor time only ends a hang, since a
    machine's speed varies too much to test it; `make bench-refusals` has the target."""

    def limit():
        resource.setrlimit(resource.RLIMIT_AS, (256 * MIB,) * 2)
        resource.setrlimit(resource.RLIMIT_CPU, (20, 20))

    return subprocess.run([CLI, "report", path], capture_output=True, text=True, preexec_fn=limit)


class Job:
    """Programs run in one scratch folder, with their traces in `out`.

    `device` is "sim", "sim-torch" (with the stand-ins that PyTorch needs) or "real". Keyword
    arguments of `start` and `run` are environment variables; None removes one.
    """

    def __init__(self, folder, device="sim"):
        self.folder = Path(folder)
        self.folder.mkdir(parents=True, exist_ok=True)
        self.out = self.folder / "cutrace-out"
        self.device = device

    def start(self, *command, traced=True, popen=None, **variables):
        prefix = {"sim": [SIM_RUN], "sim-torch": [SIM_RUN, "--torch"], "real": []}[self.device]
        environment = clean_environment() | {
            "CUSIM_BUILD": BUILD,
            "CUSIM_LEDGER": self.folder / "ledger",
            "CUTRACE_DIR": self.out,
            "LD_PRELOAD": LIBRARY if traced else None,
            **variables,
        }
        options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        return subprocess.Popen(
            [*map(str, prefix), *map(str, command)],
            env={name: str(value) for name, value in environment.items() if value is not None},
            cwd=self.folder,
            **options | (popen or {}),
        )

    def run(self, *command, status=0, timeout=300, **options):
        """Checks the exit status, unless `status` is None."""
        with self.start(*command, **options) as process:
            try:
                stdout, stderr = process.communicate(timeout=timeout)
            finally:
                process.kill()
        assert status is None or process.returncode == status, stderr
        return subprocess.CompletedProcess(command, process.returncode, stdout, stderr)

    def wait_for(self, name, timeout=120):
        """Waits until a program has created this file in the folder."""
        deadline = time.monotonic() + timeout
        while not (self.folder / name).exists():
            assert time.monotonic() < deadline, f"{name} never appeared"
            time.sleep(0.01)

    def wait_for_events(self, count, timeout=120):
        """A running job's events reach its trace a moment after their calls return."""
        deadline = time.monotonic() + timeout
        while self.process()["events"] < count:
            assert time.monotonic() < deadline, "the events never came"

    def traces(self):
        return sorted(self.out.glob("*.cutrace"))

    def files(self):
        """The traces and the reports."""
        return sorted(self.out.glob("[!.]*"))

    def text(self, *arguments):
        return cutrace("report", self.out, *arguments).stdout

    def processes(self, *arguments):
        return json.loads(self.text("--json", *arguments))["processes"]

    def process(self, *arguments):
        (process,) = self.processes(*arguments)
        return process

    def timeline(self, *arguments):
        return json.loads(cutrace("timeline", self.out, "--json", *arguments).stdout)["rows"]


def moment(process, monotonic_ns):
    """A reading of the traced program's monotonic clock, as --at takes it."""
    microseconds = (monotonic_ns - process["start_monotonic_ns"]) // 1000
    return f"{microseconds // 10**6}.{microseconds % 10**6:06}"


def is_one_brief(lines):
    """Whether these are the lines that a process prints in full, for one OOM."""
    starts = [" asked for " in line for line in lines]
    return 5 <= len(lines) <= 7 and starts[0] and sum(starts) == 1 and "full report in" in lines[-1]


def recorder_lines(stderr):
    """Without the verdict's repetitions at the end, which recorder/test_last_lines.py is about."""
    lines = []
    for is_ours, run in itertools.groupby(stderr.splitlines(), lambda x: x.startswith("cutrace:")):
        run = list(run)
        if is_ours and ("asked for" in run[0] or len(run) == 1 or not set(run) <= set(lines)):
            lines += run
    return lines


def without_native_lines(report):
    """As the recorder writes it, which reads no DWARF."""
    return re.sub(r"\S+:\d+ (\w+, inlined in )?(?=(\S+ \()?\S+\+0x)", "", report)


def without_code(report):
    """As the recorder writes it, or a bundle has it: with no lines of the job's source."""
    return re.sub(r"(?m)^ +\d+ \| .*\n", "", report)
