"""The processor time of `cutrace fit` on three traces, beside that of `cutrace timeline` on all."""

import subprocess
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path

from measuring import Spread, processor_seconds, row
from support.harness import BUILD, MIB, Job, cutrace

SIZES = (2, 3, 4)
RING = 64 * MIB
ROUNDS = 3

# For each line on its input it takes that many steps of 1,000 events, and at the end it may
# evaluate. That is new, so fit has to read all that comes before. Frees in no order fill a
# ring sooner, and let no replay skip a step.
PROGRAM = """
import random, sys, torch
size, chance = int(sys.argv[1]), random.Random(0)
widths = [chance.randrange(1, 1 << 20) for _ in range(485)]
layer = torch.nn.Linear(8, 8).cuda()
optimizer = torch.optim.Adam(layer.parameters())
for line in sys.stdin:
    for _ in range(int(line)):
        loss = layer(torch.empty(size, 8, device="cuda")).sum()
        kept = [torch.empty(size, width, device="cuda") for width in widths]
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        if "shuffle" in sys.argv:
            chance.shuffle(kept)
        del kept
    print(flush=True)
if "evaluate" in sys.argv:
    torch.empty(size, 1 << 28, device="cuda")
"""


def compare(name, jobs):
    paths = [job.out for job in jobs]
    assert all(job.process()["exact"] for job in jobs), "events were lost"
    arguments = ["fit", "--sizes=2,3,4", "--at=64", *paths]
    assert "would peak at" in cutrace(*arguments).stdout
    rounds = [
        (sum(processor_seconds("timeline", path) for path in paths), processor_seconds(*arguments))
        for _ in range(ROUNDS)
    ]
    timeline, fit = map(Spread.of, zip(*rounds, strict=True))
    most = 2 * timeline.median + 2
    name += f", {jobs[-1].process()['events'] / 1e6:.1f} M events each"
    row(f"timeline: {name}", timeline.show(1, "s"))
    row(f"fit: {name}", fit.show(1, "s"), f"under {most:.2f} s", fit.median < most)


def start(stack, *arguments):
    folder = Path(stack.enter_context(tempfile.TemporaryDirectory(dir=BUILD)))
    jobs = [Job(folder / str(size), "sim-torch") for size in SIZES]
    options = {"popen": {"stdin": subprocess.PIPE, "stderr": None}, "CUTRACE_SIZE": RING}
    processes = [
        stack.enter_context(job.start(sys.executable, "-c", PROGRAM, size, *arguments, **options))
        for job, size in zip(jobs, SIZES, strict=True)
    ]
    return jobs, processes


def go_on(processes, steps):
    for process in processes:
        print(steps, file=process.stdin, flush=True)
        process.stdout.readline()


def main():
    for habits in ["evaluate"], ["evaluate", "shuffle"]:
        with ExitStack() as stack:
            jobs, processes = start(stack, *habits)
            go_on(processes, 2200)
            for process in processes:
                process.communicate()
            compare(" and ".join(habits), jobs)
    with ExitStack() as stack:
        jobs, processes = start(stack, "shuffle")
        while all(path.stat().st_size < RING * 0.85 for job in jobs for path in job.traces()):
            go_on(processes, 2000)
        compare("nearly full rings", jobs)
        while not all(job.process()["detailed_from"] for job in jobs):
            go_on(processes, 2000)
        compare("wrapped rings", jobs)


main()
