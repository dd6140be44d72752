"""Holds the answers of `cutrace fit` against really running a job at other sizes.

A job is a script that takes `--size`, and ends by printing {"peak": max_memory_allocated()}.
"""

import contextlib
import dataclasses
import itertools
import json
import re
import subprocess
import sys

from support.harness import CLI, Job, cutrace
from support.workloads import SOURCES

WORST_ERROR, MEDIAN_ERROR, SIZE_ERROR = 0.04, 0.01, 0.05

SETTINGS = {"HF_HUB_OFFLINE": 1, "OMP_NUM_THREADS": 1, "PYTHONDONTWRITEBYTECODE": 1}

# A full GPU may also refuse a library's handle, or every workspace that a convolution could use.
OUT_OF_MEMORY = re.compile("out of memory|_ALLOC_FAILED|unable to find an engine")


def listed(sizes):
    return ",".join(map(str, sizes))


def fit_command(job, arguments, sizes, at, **variables):
    """The answer of `fit`, which runs Python with these arguments at each size."""
    command = [CLI, "fit", "--sizes", listed(sizes), "--at", at, "--json", "--", sys.executable]
    command += [*arguments, "--size", "{}"]
    result = job.run(*command, traced=False, status=None, **SETTINGS, **variables)
    # So that a failure on a borrowed GPU can be studied without it.
    (job.folder / "fit.json").write_text(result.stdout)
    (job.folder / "fit.log").write_text(result.stderr)
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout)


def fit_traces(folder, sizes, *options):
    """The answer of `fit` for the traces that it left in this folder."""
    paths = [folder / f"size-{size}" for size in sizes]
    return json.loads(cutrace("fit", "--sizes", listed(sizes), "--json", *options, *paths).stdout)


class Reruns(contextlib.ExitStack):
    """Runs jobs without the recorder, each forked from a process that has imported PyTorch and
    `imports`. There is one for each value of PYTORCH_CUDA_ALLOC_CONF, which is read at import."""

    def __init__(self, folder, device, imports=(), **variables):
        super().__init__()
        self.job, self.imports, self.variables = Job(folder, device), imports, variables
        self.servers, self.peaks = {}, {}

    def server(self, allocator):
        if allocator not in self.servers:
            process = self.job.start(
                sys.executable,
                SOURCES / "fork_server.py",
                *self.imports,
                traced=False,
                popen={"stdin": subprocess.PIPE, "stderr": None},
                PYTORCH_CUDA_ALLOC_CONF=allocator or None,
                **SETTINGS,
                **self.variables,
            )
            self.servers[allocator] = self.enter_context(process)
        return self.servers[allocator]

    def peak(self, arguments, size, allocator="", **variables):
        """PyTorch's own figure for the fullest rank, or None if the job runs out of memory."""
        task = {
            "argv": [*map(str, arguments), "--size", str(size)],
            "environment": {name: str(value) for name, value in variables.items()},
        }
        key = json.dumps(task | {"allocator": allocator})
        if key not in self.peaks:
            folder = self.job.folder / f"rerun-{len(self.peaks)}"
            folder.mkdir(exist_ok=True)
            (folder / "command.log").write_text(key)
            # A simulated GPU is the rerun's own, unless the caller shares one with other processes.
            if "CUSIM_LEDGER" not in self.variables:
                task["environment"]["CUSIM_LEDGER"] = str(folder / "ledger")
            self.peaks[key] = self.execute(task, folder, self.server(allocator))
        return self.peaks[key]

    def execute(self, task, folder, server):
        task = task | {"folder": str(folder), "timeout": 300}
        print(json.dumps(task), file=server.stdin, flush=True)
        status = int(server.stdout.readline())
        stdout, stderr = ((folder / name).read_text() for name in ("out.log", "err.log"))
        if status:
            assert OUT_OF_MEMORY.search(stderr), f"{task} failed for another reason:\n{stderr}"
            return None
        lines = [line for line in stdout.splitlines() if line.startswith('{"peak"')]
        return max(json.loads(line)["peak"] for line in lines)


def next_edge(fits, size):
    """From a size that fits, finds one whose successor does not. Above 400 a successor is half a
    percent larger, since a length is not worth the reruns to find it to the token."""
    grain = step = max(1, size // 200)
    while fits(size + step):
        size, step = size + step, 2 * step
    while step > grain:
        step //= 2
        size += step * fits(size + step)
    return size


def true_largest(fits, size):
    """Searches upward from a size that fits. Fragmentation can fail one size and spare a larger
    one, so the search ends only where the next size fails, and so do those 2, 3% and 6% above."""
    while True:
        size = next_edge(fits, size)
        beyond = {size + max(2, round(size * share)) for share in (0, 0.03, 0.06)}
        larger = next(filter(fits, sorted(beyond, reverse=True)), None)
        if larger is None:
            return size
        size = larger


@dataclasses.dataclass
class Advice:
    """A size that `fit` advised, and the true largest. That is None if the advised one failed."""

    advised: int
    true: int | None
    edge: int | None = None

    @classmethod
    def taken(cls, answer, fits, key="largest"):
        """Far past where the workspaces of convolutions run short, sizes fit and fail by turns.
        There the advice is held against the `edge`, the last size before one that fails."""
        advised, whole = answer[key], answer["largest_with_workspaces"]
        assert advised is not None, answer
        if not fits(advised):
            return cls(advised, None)
        falls_back = whole is not None and whole < 0.9 * advised
        edge = next(n for n in itertools.count(advised) if not fits(n + 1)) if falls_back else None
        return cls(advised, true_largest(fits, advised), edge)

    def check(self):
        assert self.true is not None, f"the advised size, {self.advised}, runs out of memory"
        most = self.edge or self.true
        allowed = max(2 if self.edge else 1, SIZE_ERROR * most)
        assert most - self.advised <= allowed, f"{self.advised} advised, but {most} fits"

    def __str__(self):
        return f"{self.advised}/{self.true or 'OOM'}"
