"""However a job ends, it ends as it would untraced, and the trace has what it did."""

import random
import signal
import struct
from types import SimpleNamespace

import pytest
from support.harness import sample
from support.safety import (
    TIB,
    clear,
    command,
    ending_of,
    exact_process,
    live_bytes,
    run_both,
    run_traced,
    unsanitized,
)

LIVE, TIMES, GRAIN, GRAINS = 16, 4096, 512, 10007  # as in safety_killed.c
CAUGHT = unsanitized("it takes over the signal")
OWN_THREAD = unsanitized("its own thread keeps the process alive")


@pytest.mark.parametrize(
    ("ending", "status", "ended"),
    [
        ("sigterm", -signal.SIGTERM, "killed"),
        ("exit", 3, "exit"),
        ("_exit", 4, "exit"),
        ("_Exit", 5, "exit"),
        ("quick_exit", 6, "exit"),
        pytest.param("pthread_exit", 0, "exit", marks=OWN_THREAD),
        pytest.param("last-thread", 0, "exit", marks=OWN_THREAD),
        ("awaited-signal", signal.SIGTERM, "exit"),
    ],
)
def test_an_ending_loses_nothing(job, ending, status, ended):
    run = run_both(job, "endings", ending, status=status)
    assert not run.lines
    process = exact_process(job, 3000, ended)
    assert (process["events"], process["devices"][0]["peak_allocated_bytes"]) == (4, 6000)


@pytest.mark.parametrize(
    ("ending", "status"),
    [
        ("abort", -signal.SIGABRT),
        pytest.param("segfault", -signal.SIGSEGV, marks=CAUGHT),
        pytest.param("exec", 7, marks=unsanitized("sh would inherit it")),
    ],
)
def test_an_ending_with_no_warning_says_what_it_may_have_lost(job, ending, status):
    assert not run_both(job, "endings", ending, status=status).lines
    process = job.process()
    assert ending_of(process) == "killed" and "the last 50 ms" in job.text()
    assert live_bytes(process) == [0, 1000, 6000, 1000, 3000][process["events"]]


@pytest.mark.parametrize(
    ("ending", "status", "in_flight"),
    [
        pytest.param("exit-in-handler", 8, 1, marks=unsanitized("exit is not signal-safe")),
        ("exit-among-threads", 9, 4),
    ],
)
def test_an_exit_in_the_middle_of_calls(job, ending, status, in_flight):
    for _ in range(sample(4, 100)):
        clear(job)
        run_both(job, "endings", ending, status=status)
        process = job.process()
        assert process["ended"] == "exit"
        assert live_bytes(process) - 3000 in range(0, 512 * in_flight + 1, 512)


def held_after(calls):
    allocations = calls if calls <= LIVE else LIVE + (calls - LIVE) // 2
    frees = calls - allocations
    return sum(GRAIN * (1 + i * i % GRAINS) for i in range(frees, allocations))


def kill(job, microseconds, pause=0, layer="driver", fails_every=0, **options):
    """Checks that the trace opens, with every OOM whose call returned and no wrong total. Returns
    its report, and the returned calls and the milliseconds that are missing from it."""
    clear(job)
    arguments = ("progress", microseconds, pause, layer, fails_every)
    run_traced(job, "killed", *arguments, status=-signal.SIGKILL, **options)
    progress = (job.folder / "progress").read_bytes()
    returned, failures, *times = struct.unpack(f"{2 + TIMES}Q", progress)
    process = job.process()
    assert ending_of(process) == "killed"
    assert process["oom_count"] in (failures, failures + 1), process["notes"]
    if process["oom"]:
        assert process["oom"]["requested_bytes"] == TIB + process["oom_count"]
    recorded = process["events"] - process["oom_count"]
    recorded = max(recorded - (layer == "tensor"), 0)  # one is the tensors' segment
    assert recorded <= returned + 1
    if process["exact"] and recorded:
        assert live_bytes(process) == held_after(recorded)
    first_missing = min(recorded, returned - 1)
    milliseconds = (times[(returned - 1) % TIMES] - times[first_missing % TIMES]) / 1e6
    missing = max(returned - recorded, 0)
    return SimpleNamespace(process=process, missing=missing, milliseconds=milliseconds)


@pytest.mark.parametrize("layer", ["driver", "tensor"])
@pytest.mark.alone
def test_sigkill_at_any_moment_leaves_a_trace_with_every_oom(job, layer):
    """A recorder that is starved for half a second gives up events, and says so."""
    generator = random.Random(1)
    wanted, kills, with_ooms, with_losses = sample(40, 1000), 0, 0, 0
    while kills < wanted or (with_ooms < wanted // 5 and kills < 2 * wanted):
        # Under an emulator or a sanitizer the first OOM is slow, so further kills come later.
        microseconds = int(10 ** generator.uniform(*((1, 5.5) if kills < wanted else (5.5, 6.3))))
        kills += 1
        options = {"layer": layer, "fails_every": generator.choice([0, 2, 50, 5000])}
        process = kill(
            job, microseconds, CUTRACE_SIZE=generator.choice(["1M", "64M"]), **options
        ).process
        assert process["exact"] or process["events_lost"], process["notes"]
        with_ooms += bool(process["oom"])
        with_losses += not process["exact"]
    assert with_ooms >= wanted // 5 and with_losses <= kills // 20
    print(f"{kills} kills, {with_ooms} after an OOM, {with_losses} with a stated loss")


@unsanitized("its pwrite comes before the fatal one")
def test_sigkill_inside_any_write_leaves_a_trace_with_every_oom(job):
    """Each failure is written at once, so chunks keep coming where the tail lies."""
    for number in sample(range(3, 400, 9), range(3, 2000)):
        fault = {"preload": "bad_disk", "BAD_DISK": f"pwrite fatal {number} {number}"}
        process = kill(job, 60_000_000, fails_every=100, CUTRACE_SIZE="1M", **fault).process
        assert process["exact"] or process["events_lost"], (number, process["notes"])


def test_a_trace_can_be_read_while_it_is_written(job):
    line = command("killed", "progress", 120_000_000, 0, "driver", 0)
    with job.start(*line, traced=False, CUTRACE_SIZE="1M") as running:
        try:
            reports = []
            while len(reports) < sample(8, 300):
                assert running.poll() is None
                if job.traces() and job.traces()[0].stat().st_size:
                    reports.append(job.process())
        finally:
            running.kill()
    assert {report["ended"] for report in reports} == {"running"}
    exact = [report for report in reports if report["exact"]]
    assert exact
    assert [live_bytes(report) for report in exact] == [held_after(r["events"]) for r in exact]


@pytest.mark.parametrize("layer", ["driver", "tensor"])
@pytest.mark.alone
def test_sigkill_loses_at_most_50_ms(job, layer):
    """The clock is the job's own, a call after each millisecond of sleep, so it slows down with
    the machine. A moment also gets three tries: a stall does not come back at the same moment,
    and a flush period that is too long does."""
    losses = []
    for microseconds in range(150_000, 400_000, sample(25_000, 2_500)):
        for _ in range(3):
            killed = kill(job, microseconds, 1000, layer)
            losses.append(killed.milliseconds)
            if killed.missing <= 50 and killed.process["exact"]:
                break
        else:
            pytest.fail(f"{killed.missing} calls are missing at {microseconds} us")
    losses.sort()
    print(f"{len(losses)} kills: median {losses[len(losses) // 2]:.0f} ms, most {losses[-1]:.0f}")
