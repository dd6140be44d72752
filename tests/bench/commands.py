"""What the commands cost on long traces, many live blocks and many ranks, against their targets.

usage: commands.py [--scale FRACTION] [SECTION...]
CUTRACE_BENCH_BESIDE names an older CLI, whose `timeline` takes turns with this one's.
"""

import argparse
import os
import random
import subprocess
import tempfile
import time
from collections import defaultdict
from pathlib import Path

from measuring import Spread, cores, row
from support import format_writer as writer
from support.format_reader import INDEX, Cursor
from support.harness import BUILD, CLI, Job, clean_environment

BESIDE = os.environ.get("CUTRACE_BENCH_BESIDE")
ROUNDS = 5
WALL, WORK = range(2)


def run(*command):
    """Returns the seconds by the clock and of processor time."""
    start = time.perf_counter()
    with tempfile.TemporaryFile() as errors:
        process = subprocess.Popen(
            [*map(str, command)], env=clean_environment(), stdout=subprocess.DEVNULL, stderr=errors
        )
        _, status, usage = os.wait4(process.pid, 0)
        process.returncode = os.waitstatus_to_exitcode(status)
        errors.seek(0)
        assert process.returncode == 0, errors.read().decode()
    return time.perf_counter() - start, usage.ru_utime + usage.ru_stime


def take_turns(commands, rounds):
    """Runs each of the named commands once a round, in a new order each time."""
    order, costs = random.Random(0), defaultdict(list)
    for _ in range(rounds):
        for name in order.sample(list(commands), len(commands)):
            costs[name].append(run(*commands[name]))
    return costs


def spread(costs, column):
    return Spread.of([cost[column] for cost in costs])


def ratio(costs, others, column):
    """Round by round."""
    return Spread.of([a[column] / b[column] for a, b in zip(costs, others, strict=True)])


def record(folder, live, events, stacks, **variables):
    job = Job(folder)
    command = (BUILD / "bench/synthetic", live, events, stacks, 1)
    result = job.run(*command, CUSIM_CAPACITY="1024G", timeout=3600, **variables)
    assert "dropping" not in result.stderr
    (trace,) = job.traces()
    return trace


def commands_on(path, folder):
    return {
        "timeline": (CLI, "timeline", path),
        "report --html": (CLI, "report", path, "--html", folder / "page.html"),
        "bundle": (CLI, "bundle", path, "-o", folder / "bundle.zip"),
        "report --json": (CLI, "report", path, "--json"),
    }


def against_timeline(trace, folder, speedup=None):
    commands = commands_on(trace, folder)
    older = {"older": (BESIDE, "timeline", trace)} if BESIDE else {}
    costs = take_turns(commands | older, ROUNDS)
    allowed = 2 * spread(costs["timeline"], WORK).median + 2
    for name in commands:
        work = spread(costs[name], WORK)
        measure = f"{name} ({spread(costs[name], WALL).median:.2f} s by the clock)"
        target = () if name == "timeline" else (f"at most {allowed:.2f} s", work.median <= allowed)
        row(measure, work.show(1, "s"), *target)
    if BESIDE:
        faster = ratio(costs["older"], costs["timeline"], WALL)
        target = (f"at least {speedup}", faster.median >= speedup) if speedup else ()
        row(
            f"older timeline over this, by the clock on {cores()} cores",
            faster.show(1, "times"),
            *target,
        )


def events(folder, scale):
    """Processor time on {events:,} events, with 10,000 live blocks from 500 stacks"""
    against_timeline(record(folder, 10_000, scale["events"], 500), folder, speedup=2)


def blocks(folder, scale):
    """Processor time with {blocks:,} live blocks from 2,000 stacks, and 100 events for each"""
    against_timeline(record(folder, scale["blocks"], 100 * scale["blocks"], 2000), folder)


def copy_as_ranks(trace, count, folder):
    """Copies of one trace with other pids and ranks, since recording each takes too long."""
    data = trace.read_bytes()
    identity = Cursor(data[16:INDEX])
    _, size = identity.v(), identity.v()
    end = identity.at + size
    *first, _, pid_space, started, _, _ = (identity.v() for _ in range(9))
    rest = data[16 + identity.at : 16 + end]
    folder.mkdir()
    for rank in range(count):
        own = writer.v(*first, 1000 + rank, pid_space, started, rank + 1, count + 1) + rest
        header = (data[:16] + writer.sealed(own)).ljust(INDEX, b"\0")
        (folder / f"rank{rank}-node-{1000 + rank}.cutrace").write_bytes(header + data[INDEX:])
    return folder


def ranks(folder, scale):
    """Processor time on {ranks:,} ranks, over that on a tenth; each has 2,100 events and an OOM"""
    trace = record(folder, 100, 2000, 4, CUTRACE_JOB="many")
    jobs = {}
    for count in (scale["ranks"] // 10, scale["ranks"]):
        path = copy_as_ranks(trace, count, folder / str(count))
        jobs[count] = commands_on(path, folder) | {
            "report": (CLI, "report", path),
            "timeline --csv": (CLI, "timeline", path, "--csv"),
            "top": (CLI, "top", path, "--once"),
        }
    few, many = jobs
    for name in jobs[few]:
        costs = take_turns({count: jobs[count][name] for count in jobs}, 3)
        factor = ratio(costs[many], costs[few], WORK)
        measure = f"{name} ({spread(costs[many], WORK).median:.2f} s)"
        row(measure, factor.show(1, "times"), "at most 12", factor.median <= 12)


def main():
    sections = {section.__name__: section for section in (events, blocks, ranks)}
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--scale", type=float, default=1, help="of the sizes; targets are for 1")
    parser.add_argument("sections", nargs="*", metavar="|".join(sections))
    options = parser.parse_args()
    if unknown := set(options.sections) - set(sections):
        parser.error(f"no section is named {min(unknown)}")
    whole = {"events": 70_000_000, "blocks": 100_000, "ranks": 10_000}
    scale = {name: max(10, round(size * options.scale)) for name, size in whole.items()}
    for name in options.sections or sections:
        print(sections[name].__doc__.format(**scale), flush=True)
        with tempfile.TemporaryDirectory() as folder:
            sections[name](Path(folder), scale)


if __name__ == "__main__":
    main()
