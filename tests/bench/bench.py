"""cutrace's cost beside its peers'. usage: bench.py [SECTION...]

With CUTRACE_BENCH_GPU=1 the PyTorch sections run on the machine's own GPU. CUTRACE_BENCH_DIR
is where the traces go meanwhile, in place of the build. CUTRACE_BENCH_BESIDE names another
libcutrace.so, such as the previous commit's, which then takes turns in the PyTorch sections too.
CUTRACE_BENCH_SETS is how many sets of workers those sections pool, for a shorter run.
"""

import json
import os
import platform
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from measuring import Spread, added, cli_memory, cores, interleave, row, time_cli
from support.harness import BUILD, LIBRARY, MIB, Job

PROGRAMS = BUILD / "bench"
WORKER = (sys.executable, Path(__file__).parent / "torch_worker.py")
ON_GPU = os.environ.get("CUTRACE_BENCH_GPU") == "1"
WALL, WORK = 0, 1
PEERS = ('PyTorch stacks="python"', 'PyTorch stacks="all"')
CONTROL = "a second untraced worker"
SETS_OF_WORKERS = 3
GIVEN_SETS = int(os.environ.get("CUTRACE_BENCH_SETS", 0))
OTHER_LIBRARY = os.environ.get("CUTRACE_BENCH_BESIDE")
OTHER_BUILD = ("the other build",) if OTHER_LIBRARY else ()


def torch_times(folder, workload, peers=PEERS, sets=SETS_OF_WORKERS, variants=None, **timing):
    job = Job(folder, "real" if ON_GPU else "sim-torch")
    modes = {
        "untraced": ((*WORKER, workload), {"traced": False}),
        "cutrace": ((*WORKER, workload), {}),
    } | {peer: ((*WORKER, workload, *peer.split('"')[1:2]), {"traced": False}) for peer in peers}
    other = {"LD_PRELOAD": OTHER_LIBRARY, "CUTRACE_DIR": folder / "other"}
    modes |= dict.fromkeys(OTHER_BUILD, ((*WORKER, workload), other))
    modes |= {name: ((*WORKER, workload), each) for name, each in (variants or {}).items()}
    # One process can be some percent faster than the next for as long as it lives.
    times = {name: [] for name in modes}
    sets = GIVEN_SETS or sets
    for _ in range(sets):
        for name, rounds in interleave(job, modes, **timing).items():
            times[name] += rounds
        assert_complete(job, ["driver", "tensor", "native", "python"])
    row(f"{workload}: sets of workers, rounds in each", f"{sets}, {timing['rounds']}")
    return times


def assert_complete(job, layers):
    process = job.process()
    assert (process["layers"], process["exact"], process["events_lost"]) == (layers, True, 0)
    return process


def untraced(times):
    return Spread.of([wall for wall, _ in times["untraced"]])


def tensor(folder):
    """A tensor's allocate and free, 40 Python frames deep"""
    times = torch_times(folder, "tensor", count=20_000, rounds=40, warm_up=120_000)
    row("untraced", untraced(times).show(1e6, "us"))
    for column, where, most in ((WALL, "calling thread", 12), (WORK, "all threads", 5)):
        for name in ("cutrace", *OTHER_BUILD, *PEERS):
            row(f"{name}, {where}", added(times, name, column).show(1e6, "us", "+"))
        ratio = added(times, PEERS[1], column).median / added(times, "cutrace", column).median
        row(
            f'cutrace against stacks="all", {where}',
            f"1/{ratio:.1f}",
            f"at most 1/{most}",
            ratio >= most,
        )


def training(folder):
    """A step of training a 24-layer transformer, with varying sequence lengths"""
    # Steps differ by more than the target, and so do processes, so the median needs many of both.
    sets, rounds = (3, 100) if ON_GPU else (8, 40)
    times = torch_times(folder, "training", sets=sets, count=1, rounds=rounds, warm_up=20)
    show_steps(times)
    parts = (
        {name: each[first : first + rounds] for name, each in times.items()}
        for first in range(0, len(times["cutrace"]), rounds)
    )
    shares = (added(part, "cutrace", WALL, relative=True).median for part in parts)
    row("cutrace, in each set of workers", " ".join(f"{share:+.1%}" for share in shares))


def unbroken_training(folder):
    """The same, five steps to a turn, so that the recorder's threads work during the steps"""
    show_steps(torch_times(folder, "training", (CONTROL,), 8, count=5, rounds=40, warm_up=20))


def large_training(folder):
    """A step of a wider transformer, on 4,096 tokens, whose kernels keep a GPU busy"""
    if not ON_GPU:
        row("only with CUTRACE_BENCH_GPU=1", "")
        return
    # A fourth worker would not fit in 80 GB.
    show_steps(torch_times(folder, "large_training", PEERS[1:], 1, count=1, rounds=60, warm_up=10))


def brief(folder):
    """A step of a plain 12-layer transformer, a tensor and a launch, in one set of workers"""
    peers, rounds = (CONTROL, PEERS[1]), 80 if ON_GPU else 10
    show_steps(torch_times(folder, "plain_training", peers, 1, count=1, rounds=rounds, warm_up=10))
    for workload in ("tensor", "launch"):
        times = torch_times(folder, workload, peers, 1, count=2000, rounds=rounds, warm_up=20_000)
        row(f"a {workload}, untraced", untraced(times).show(1e6, "us"))
        for name in ("cutrace", *peers):
            row(f"a {workload}, {name}", added(times, name, WALL).show(1e6, "us", "+"))


def requests(folder):
    """A forward pass of a small transformer on each kind of thread, in the time of all threads"""
    for workload in ("kept_thread", "new_threads", "overlapping_threads", "replicas"):
        times = torch_times(folder, workload, PEERS[1:], count=24, rounds=12, warm_up=240)
        name = workload.replace("_", " ")
        plain = Spread.of([work for _, work in times["untraced"]])
        ours, theirs = (added(times, mode, WORK) for mode in ("cutrace", PEERS[1]))
        row(f"{name}, untraced", plain.show(1e3, "ms"))
        row(f"{name}, {PEERS[1]}", theirs.show(1e3, "ms", "+"))
        most = theirs.median / 4
        target = f"at most +{most * 1e3:.2f} ms", ours.median <= most
        row(f"{name}, cutrace", ours.show(1e3, "ms", "+"), *target)


def show_steps(times):
    row("untraced", untraced(times).show(1e3, "ms"))
    most = 1 if ON_GPU else 5
    for name in list(times)[1:]:
        share = added(times, name, WALL, relative=True)
        target = (f"at most +{most}%", share.median * 100 <= most) if name == "cutrace" else ()
        row(name, share.show(100, "%", "+"), *target)
    if PEERS[1] in times:
        ours, theirs = (added(times, name, WALL).median for name in ("cutrace", PEERS[1]))
        ratio = f"1/{theirs / ours:.1f}" if ours > 0 else "nothing measurable"
        row('cutrace against stacks="all"', ratio, "at most 1/10", ours <= theirs / 10)


def train(folder, steps):
    job = Job(folder, "real" if ON_GPU else "sim-torch")
    with job.start(*WORKER, "training", popen={"stdin": subprocess.PIPE}) as worker:
        worker.communicate(f"{steps}\n")
    return job, assert_complete(job, ["driver", "tensor", "native", "python"])["events"]


def size(folder):
    """The trace of that training"""
    job, events = train(folder, 360)
    assert events >= 2_000_000, events
    each = job.traces()[0].stat().st_size / events
    row(f"bytes an event, over {events:,}", f"{each:.2f}", "at most 2", each <= 2)
    show_reading(job, events)


def reading(folder):
    """Five times as much of it, so that start-up and the chart weigh less"""
    show_reading(*train(folder, 1800))


def show_reading(job, events):
    seconds, resident = time_cli("timeline", job.out, runs=21), cli_memory("timeline", job.out)
    rate = events / seconds.median / 1e6
    row(
        f"timeline, {events / 1e6:.1f} M events",
        f"{rate:.1f} M events/s, in {resident / MIB:.0f} MiB",
        "at least 10",
        rate >= 10,
    )


def driver(folder):
    """cuMemAlloc and cuMemFree in C, 40 frames deep"""
    job, loop = Job(folder), (PROGRAMS / "driver_loop",)
    modes = {
        "untraced": (loop, {"traced": False}),
        "cutrace": (loop, {}),
        "unw_backtrace and write": (loop, {"LD_PRELOAD": PROGRAMS / "plain_preload.so"}),
    }
    times = interleave(job, modes, count=100_000, rounds=15, warm_up=200_000)
    assert_complete(job, ["driver", "native"])
    row("untraced", untraced(times).show(1e6, "us"))
    for column, where in ((WALL, "calling thread"), (WORK, "all threads")):
        for name in list(modes)[1:]:
            row(f"{name}, {where}", added(times, name, column).show(1e6, "us", "+"))


def startup(folder):
    """Start-up of a process that never uses CUDA"""
    output = (
        Job(folder).run(PROGRAMS / "spawn_loop", f"LD_PRELOAD={LIBRARY}", 2000, traced=False).stdout
    )
    pairs = [tuple(map(float, line.split())) for line in output.splitlines()]
    extra = Spread.of([traced - plain for plain, traced in pairs])
    row("untraced", Spread.of([plain for plain, _ in pairs]).show(1e3, "ms"))
    row("cutrace", extra.show(1e3, "ms", "+"), "at most +1 ms", extra.median <= 1e-3)


def synthesize(job, live=10_000, events=4_000_000, stacks=500, threads=1, **options):
    command = (PROGRAMS / "synthetic", live, events, stacks, threads)
    result = job.run(*command, CUSIM_GPUS=threads, CUSIM_CAPACITY="1024G", timeout=3600, **options)
    assert "dropping" not in result.stderr
    return json.loads(result.stdout)


def oom(folder):
    """From the failure to the report on disk, with 100,000 live blocks"""
    saves, waits = [], []
    for run in range(9):
        job = Job(folder / str(run))
        timings = synthesize(job, live=100_000)
        assert sum(site["blocks"] for site in job.process()["oom"]["sites"]) == 100_000
        (report,) = job.out.glob("*.oom.txt")
        saves.append(report.stat().st_ctime - timings["failed_at"])
        waits.append(timings["oom"])
    save = Spread.of(saves)
    row("until the report is there", save.show(1e3, "ms"), "at most 200 ms", save.median <= 0.2)
    row("until the failing call returns", Spread.of(waits).show(1e3, "ms"))


def caught_ooms(folder):
    """A job that catches 10,000 OOMs"""

    def seconds(job, **options):
        start = time.perf_counter()
        job.run(BUILD / "programs/safety_script", "keep=100", "oom=10000", **options)
        return time.perf_counter() - start

    jobs = [Job(folder / str(run)) for run in range(9)]
    delay = Spread.of([(seconds(job) - seconds(job, traced=False)) / 10_000 for job in jobs])
    assert jobs[0].process()["oom_count"] == 10_000
    row("cutrace, for each", delay.show(1e6, "us", "+"))


def hung_disk(folder):
    """How long a disk that never answers holds up a job"""
    programs = BUILD / "programs"
    preload = f"{LIBRARY}:{programs / 'libsafety_bad_disk.so'}"
    script = ("env", f"LD_PRELOAD={preload}", programs / "safety_script")
    for name, call, steps, most in (
        ("first allocation and _exit", "openat hang 1", ("keep", "quit"), 1.5),
        ("OOM and _exit", "pwrite hang 2", ("keep", "oom", "quit"), 3.5),
        ("exit", "pwrite hang 2", ("keep",), 3.5),
    ):
        start = time.perf_counter()
        Job(folder / name).run(*script, *steps, traced=False, BAD_DISK=f"{call} {10**9}")
        seconds = time.perf_counter() - start
        row(name, f"{seconds:.1f} s", f"at most {most} s", seconds <= most)


def tensor_oom(folder):
    """How long PyTorch takes to raise its first OOM, with 100,000 live tensors from 1,000 stacks"""
    no_search = {"CUTRACE_OFF": "holders", "CUTRACE_DIR": folder / "no-search"}
    variants = {"with no search for holders": no_search}
    times = torch_times(folder, "oom", (), 5, variants, count=1, rounds=1, warm_up=0)
    assert len(list(folder.glob("cutrace-out/*.oom.txt"))) == len(times["cutrace"])
    row("untraced", untraced(times).show(1e3, "ms"))
    for name, most in zip(("cutrace", *variants), (1000, 200), strict=True):
        wait = added(times, name, WALL)
        row(name, wait.show(1e3, "ms", "+"), f"at most {most} ms", wait.median * 1e3 <= most)


def endurance(folder):
    """1,000,000,000 events with 100,000 live blocks, and the full ring that they leave"""
    job = Job(folder)
    plain = synthesize(job, live=100_000, traced=False)["resident"][-1]
    *tenths, at_oom = (
        (resident - plain) / MIB
        for resident in synthesize(job, live=100_000, events=10**9)["resident"]
    )
    most = max(*tenths, at_oom)
    row("recorder's MiB after each tenth", " ".join(f"{tenth:.0f}" for tenth in tenths))
    row("at most, the OOM's report included", f"{most:.1f} MiB", "at most 64 MiB", most <= 64)
    process = assert_complete(job, ["driver", "tensor", "native"])
    assert process["detailed_from"] > 0, "the ring has not wrapped"
    seconds = time_cli("report", job.out)
    row("report", seconds.show(1e3, "ms"), "at most 1 s", seconds.median <= 1)
    # This starts from the checkpoint before, as the report of a killed process does.
    moments = (process["duration"] - 5 - tenth / 10 for tenth in range(10))
    slowest = max(time_cli("report", job.out, "--at", f"{at:.6f}", runs=3).median for at in moments)
    row(
        "report between checkpoints, slowest of ten",
        f"{slowest * 1e3:.0f} ms",
        "at most 1 s",
        slowest <= 1,
    )
    kept = process["events"] * (1 - process["detailed_from"] / process["duration"])
    seconds, resident = time_cli("timeline", job.out, runs=2), cli_memory("timeline", job.out)
    rate = kept / seconds.median / 1e6
    row(
        f"timeline, about {kept / 1e6:.0f} M events",
        f"{rate:.1f} M events/s, in {resident / MIB:.0f} MiB",
        "at least 10",
        rate >= 10,
    )


def ranks(folder):
    """A job of many ranks, each with 10,000 live blocks and 200,000 events"""
    job, done = Job(folder), 0
    for count in (102, 1024):
        for rank in range(done, count):
            synthesize(job, events=200_000, RANK=rank, WORLD_SIZE=1024, CUTRACE_JOB="many")
        done = count
        seconds = time_cli("report", job.out)
        row(
            f"report on {count:,} ranks",
            seconds.show(1e3, "ms"),
            "at most 10 s",
            seconds.median <= 10,
        )


def scaling(folder):
    """Ten times as much of one thing: the factors in the cost of recording, and of reading"""

    def cost(name, **shape):
        jobs = [Job(folder / f"{name}-{run}") for run in range(3)]
        record = Spread.of([synthesize(job, **shape)["work"] for job in jobs])
        return record.median, time_cli("timeline", jobs[0].out, runs=3).median

    base = {"events": 4_000_000, "live": 10_000, "stacks": 2_000}
    before = cost("base", **base)
    for name, value in base.items():
        after = cost(name, **base | {name: 10 * value})
        factors = [late / early for early, late in zip(before, after, strict=True)]
        row(
            f"{name}, from {value:,}",
            "x{:.1f} and x{:.1f}".format(*factors),
            "about x10 at most",
            max(factors) <= 12,
        )


def threads(folder):
    """8,000,000 events from threads that do nothing else"""
    for count in (1, 8):
        jobs = [Job(folder / f"{count}-{run}") for run in range(5)]
        walls = [
            synthesize(job, live=1000, events=8_000_000, threads=count)["wall"] for job in jobs
        ]
        assert_complete(jobs[0], ["driver", "tensor", "native"])
        row(f"{count} at once", Spread.of([8 / wall for wall in walls]).show(1, "M events/s"))


WITH_PYTORCH = (
    tensor,
    training,
    unbroken_training,
    large_training,
    brief,
    requests,
    size,
    reading,
    tensor_oom,
)
IN_C = (driver, startup, oom, caught_ooms, hung_disk, endurance, ranks, scaling, threads)
SECTIONS = (*WITH_PYTORCH, *IN_C)


def main():
    known = {section.__name__: section for section in SECTIONS}
    if not set(sys.argv[1:]) <= known.keys():
        sys.exit(f"bench.py: the sections are {', '.join(known)}")
    device = "this machine's GPU for PyTorch" if ON_GPU else "the simulated device"
    print(f"On {device}, {cores()} cores, Python {platform.python_version()}. Medians (quartiles).")
    for name in sys.argv[1:] or known:
        print(f"\n{name}: {known[name].__doc__}", flush=True)
        with tempfile.TemporaryDirectory(dir=os.environ.get("CUTRACE_BENCH_DIR", BUILD)) as folder:
            known[name](Path(folder))


main()
