"""Runs programs/pytorch, and compares the traces with what PyTorch said of itself."""

import contextlib
import json
import subprocess
import sys
from pathlib import Path

import pytest

from support.harness import TESTS, Job, moment, sample

SOURCES = TESTS / "programs/pytorch"

LAUNCH = (sys.executable, "-B", "-m", "accelerate.commands.launch", "--num_processes", 1)

EXPANDABLE = "expandable_segments:True"
ALLOCATORS = {"plain": "", "expandable": EXPANDABLE}

# Arguments of allocator.py. Tests that give the same ones share one run.
TRAINING = f"train:{sample(4, 30)}"
SHUFFLES = [f"shuffle:{seed}:{sample(15, 60)}" for seed in range(sample(2, 8))]

each_allocator = pytest.mark.parametrize("allocator", ALLOCATORS.values(), ids=ALLOCATORS)


class Run:
    def __init__(self, job, result):
        self.job = job
        self.stderr = result.stderr
        lines = result.stdout.splitlines()
        self.points = [json.loads(line) for line in lines if line.startswith("{")]
        self.process = job.process() if job.traces() else None

    def point(self, name):
        (point,) = [point for point in self.points if point["name"] == name]
        return point

    def results(self):
        return [(point["name"], point["result"]) for point in self.points if "result" in point]

    def device_at(self, point):
        at = moment(self.process, point["time"])
        return self.job.process("--blocks", "--at", at)["devices"][point.get("device", 0)]


class Runner:
    """Runs each command once, however many tests look at it: importing PyTorch takes seconds."""

    def __init__(self, folders, device, **variables):
        self.folders = folders
        self.device = device
        self.variables = variables
        self.runs = {}

    def execute(self, job, command, options):
        return job.run(*command, **options)

    def command(self, *command, **options):
        key = repr((command, sorted(options.items())))
        if key not in self.runs:
            job = Job(self.folders.mktemp("job"), self.device)
            result = self.execute(job, command, self.variables | options | {"status": None})
            # So that a failure on a borrowed GPU can be studied without it.
            for name, text in (("command", key), ("out", result.stdout), ("err", result.stderr)):
                (job.folder / f"{name}.log").write_text(text)
            assert options.get("status", 0) in (None, result.returncode), result.stderr
            self.runs[key] = Run(job, result)
        return self.runs[key]

    def __call__(self, program, *scenes, allocator="", **options):
        options |= {"PYTORCH_CUDA_ALLOC_CONF": allocator or None, "PYTHONDONTWRITEBYTECODE": 1}
        return self.command(sys.executable, SOURCES / program, *scenes, **options)


class ForkingRunner(Runner, contextlib.ExitStack):
    """Saves the import of PyTorch, which is most of a short run, where the settings allow it."""

    # A server is started with these, since they are read by the time that PyTorch is imported.
    READ_AT_IMPORT = ("PYTORCH_CUDA_ALLOC_CONF", "PYTHONDONTWRITEBYTECODE")
    READ_LATER = {
        *("CUSIM_CAPACITY", "CUSIM_CONTEXT", "CUSIM_EVENT_DELAY", "CUSIM_FAIL", "CUSIM_GPUS"),
        *("CUTRACE_OFF", "CUTRACE_SIZE"),
    }

    def __init__(self, folders, device, **variables):
        Runner.__init__(self, folders, device, **variables)
        contextlib.ExitStack.__init__(self)
        self.servers = {}

    def server(self, variables):
        key = repr(variables)
        if key not in self.servers:
            job = Job(self.folders.mktemp("server"), self.device)
            pipes = {"stdin": subprocess.PIPE, "stderr": None}
            process = job.start(
                sys.executable, SOURCES / "fork_server.py", popen=pipes, **variables
            )
            self.servers[key] = self.enter_context(process)
        return self.servers[key]

    def execute(self, job, command, options):
        others = options.keys() - {*self.READ_AT_IMPORT, *self.READ_LATER, "status", "timeout"}
        if others or options.get("PYTORCH_CUDA_ALLOC_CONF", "unset") not in (None, EXPANDABLE):
            return super().execute(job, command, options)
        environment = {name: options[name] for name in self.READ_LATER & options.keys()}
        environment |= {"CUSIM_LEDGER": job.folder / "ledger", "CUTRACE_DIR": job.out}
        task = {
            "argv": command[1:],
            "folder": job.folder,
            "environment": {name: str(value) for name, value in environment.items()},
            "timeout": options.get("timeout", 300),
        }
        server = self.server({name: options[name] for name in self.READ_AT_IMPORT})
        print(json.dumps(task, default=str), file=server.stdin, flush=True)
        status = int(server.stdout.readline())
        output = [(job.folder / name).read_text() for name in ("out.log", "err.log")]
        return subprocess.CompletedProcess(command, status, *output)


def assert_totals_match(device, point):
    assert {
        "allocated": device["live_bytes"],
        "reserved": device["reserved_bytes"],
        "peak_allocated": device["peak_allocated_bytes"],
        "peak_reserved": device["peak_reserved_bytes"],
    }.items() <= point.items(), point["name"]
    assert total(device["live_sites"]) == point["allocated"]
    assert total(device["peak_sites"]) == point["peak_allocated"]


def assert_layout_matches(device, point):
    rebuilt = [
        (int(s["address"], 16), s["expandable"], [[b["bytes"], b["state"]] for b in s["blocks"]])
        for s in device["segments"]
    ]
    assert rebuilt == [(s["address"], s["expandable"], s["blocks"]) for s in point["segments"]]
    assert device["largest_hole_bytes"] == max(sizes(point, "idle"), default=0)
    assert device["pending_bytes"] == sum(sizes(point, "pending"))
    if not any(segment["expandable"] for segment in point["segments"]):
        assert device["stranded_bytes"] == point["inactive_split"]
    elif "left_idle" in point:
        assert device["stranded_bytes"] == point["left_idle"]


def assert_exact(run):
    assert run.points
    assert run.process["exact"], run.process["notes"]
    for point in run.points:
        device = run.device_at(point)
        assert_totals_match(device, point)
        assert_layout_matches(device, point)


def sizes(point, wanted):
    return [size for s in point["segments"] for size, state in s["blocks"] if state == wanted]


def total(sites):
    return sum(site["bytes"] for site in sites)


def lines_in(site, program):
    """The lines of one program in a site's stack, innermost first."""
    return [frame["line"] for frame in site["stack"] if Path(frame["file"]).name == program]


def sites_through(sites, program, line):
    return [site for site in sites if line in lines_in(site, program)]


def source_line(program, text):
    lines = (SOURCES / program).read_text().splitlines()
    (number,) = [number for number, line in enumerate(lines, 1) if text in line]
    return number
