"""Interleaved timing, and the table of results."""

import contextlib
import os
import random
import resource
import statistics
import subprocess
import time
from dataclasses import dataclass
from pathlib import Path

from support.harness import CLI, cutrace


@dataclass
class Spread:
    """A median and its quartiles."""

    median: float
    low: float
    high: float

    @classmethod
    def of(cls, values):
        low, median, high = statistics.quantiles(values, n=4, method="inclusive")
        return cls(median, low, high)

    def show(self, scale, unit, sign=""):
        low, median, high = (value * scale for value in (self.low, self.median, self.high))
        digits = 2 if abs(median) < 10 else 1 if abs(median) < 100 else 0
        return f"{median:{sign}.{digits}f} {unit} ({low:.{digits}f} to {high:.{digits}f})"


def row(measure, result, target="", met=None):
    verdict = "" if met is None else "met" if met else "MISSED"
    print(f"  {measure:<52} {result:<36} {target:<16} {verdict}".rstrip(), flush=True)


def interleave(job, modes, count, rounds, warm_up):
    """Keeps one worker for each mode, and has them take turns in a new order each round.

    `modes` maps a name to a command and its options. Returns each mode's (wall, work) by round.
    """
    pipes = {"stdin": subprocess.PIPE, "stderr": None}
    order = random.Random(0)
    with contextlib.ExitStack() as stack:
        workers = {
            name: stack.enter_context(job.start(*command, popen=pipes, **options))
            for name, (command, options) in modes.items()
        }

        def ask(name, times):
            print(times, file=workers[name].stdin, flush=True)
            wall, work = map(float, workers[name].stdout.readline().split())
            return wall, work

        for name in workers:
            ask(name, warm_up)
        times = {name: [] for name in workers}
        for _ in range(rounds):
            for name in order.sample(list(workers), len(workers)):
                times[name].append(ask(name, count))
    return times


def added(times, name, column, relative=False):
    """What a mode took beyond the untraced run of the same round."""
    pairs = [
        (own[column], plain[column])
        for own, plain in zip(times[name], times["untraced"], strict=True)
    ]
    return Spread.of([(own - plain) / (plain if relative else 1) for own, plain in pairs])


def time_cli(*arguments, runs=5):
    seconds = []
    for _ in range(runs):
        start = time.perf_counter()
        subprocess.run([CLI, *map(str, arguments)], stdout=subprocess.DEVNULL, check=True)
        seconds.append(time.perf_counter() - start)
    return Spread.of(seconds)


def cli_memory(*arguments):
    """The most resident bytes, from /proc: a child's ru_maxrss starts at its parent's."""
    resident = 0
    with subprocess.Popen([CLI, *map(str, arguments)], stdout=subprocess.DEVNULL) as process:
        while process.poll() is None:
            with contextlib.suppress(OSError, IndexError):
                status = Path(f"/proc/{process.pid}/status").read_text()
                resident = int(status.split("VmHWM:")[1].split()[0]) << 10
            time.sleep(0.005)
    return resident


def cores():
    return len(os.sched_getaffinity(0))


def processor_seconds(*arguments):
    """Of one run of the CLI."""
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    cutrace(*arguments)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime
