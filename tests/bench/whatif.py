"""The processor time of `cutrace whatif` with no options, beside that of `cutrace timeline`."""

import subprocess
import sys
import tempfile
from pathlib import Path

from measuring import Spread, processor_seconds, row
from support.harness import BUILD, MIB, ROOT, Job

LONG_JOB = (sys.executable, Path(__file__).with_name("long_job.py"))
RING = 64 * MIB
ROUNDS = 5


def compare(name, job):
    assert job.process()["exact"], "events were lost, so there is nothing to replay"
    rounds = [
        [processor_seconds(c, job.out) for c in ("timeline", "whatif")] for _ in range(ROUNDS)
    ]
    timeline, whatif = map(Spread.of, zip(*rounds, strict=True))
    most = 2 * timeline.median + 2
    row(f"timeline: {name}", timeline.show(1, "s"))
    row(f"whatif: {name}", whatif.show(1, "s"), f"under {most:.2f} s", whatif.median < most)


def go_on(process, events):
    print(events, file=process.stdin, flush=True)
    return int(process.stdout.readline()) / 1e6


def start(job, kind):
    pipes = {"stdin": subprocess.PIPE, "stderr": None}
    return job.start(
        *LONG_JOB,
        kind,
        popen=pipes,
        CUSIM_CAPACITY="16G",
        CUTRACE_SIZE=RING,
        PYTHONPATH=ROOT / "python",
    )


def main():
    for kind in "steady", "ragged":
        with tempfile.TemporaryDirectory(dir=BUILD) as folder:
            job = Job(Path(folder), "sim-torch")
            with start(job, kind) as process:
                events = go_on(process, 2_200_000)
            compare(f"{events:.1f} M events of {kind} training", job)
    with tempfile.TemporaryDirectory(dir=BUILD) as folder:
        job = Job(Path(folder), "sim-torch")
        with start(job, "churn") as process:
            events = go_on(process, 2_900_000)
            compare(f"{events:.1f} M events of random sizes", job)
            while job.traces()[0].stat().st_size < RING * 0.85:
                events = go_on(process, 500_000)
            assert not job.process()["detailed_from"]
            compare(f"a nearly full ring, {events:.1f} M events", job)
            while not job.process()["detailed_from"]:
                go_on(process, 500_000)
            compare("a wrapped ring", job)


main()
