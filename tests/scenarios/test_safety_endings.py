"""However a job ends, it ends as it would untraced, and the trace has what it did."""

import random
import signal
import struct

import pytest
from harness import sample
from safety import clear, command, exact_process, live_bytes, run_both, run_traced, unsanitized

LIVE, TIMES, GRAIN, GRAINS = 16, 4096, 512, 10007  # as in safety_killed.c
CAUGHT = unsanitized("it takes over the signal")
OWN_THREAD = unsanitized("its own thread keeps the process alive")


@pytest.mark.parametrize(
    ("ending", "status", "ended"),
    [
        ("sigterm", -signal.SIGTERM, "killed"),
        ("abort", -signal.SIGABRT, "killed"),
        pytest.param("segfault", -signal.SIGSEGV, "killed", marks=CAUGHT),
        ("exit", 3, "exit"),
        ("_exit", 4, "exit"),
        ("_Exit", 5, "exit"),
        ("quick_exit", 6, "exit"),
        pytest.param("exec", 7, "killed", marks=unsanitized("sh would inherit it")),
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


@pytest.mark.parametrize(("ending", "status"), [("exit", 3), ("_exit", 4), ("quick_exit", 6)])
def test_an_exit_flushes_a_queue_that_is_not_mapped(job, ending, status):
    run_both(job, "endings", ending, status=status, CUTRACE_OFF="mmap")
    exact_process(job, 3000)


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


def kill(job, microseconds, pause=0, layer="driver", **options):
    """Returns the report, and the returned calls and the milliseconds that are missing from it."""
    clear(job)
    arguments = ("progress", microseconds, pause, layer)
    run_traced(job, "killed", *arguments, status=-signal.SIGKILL, **options)
    returned, *times = struct.unpack(f"{1 + TIMES}Q", (job.folder / "progress").read_bytes())
    process = job.process()
    recorded = process["events"] - (layer == "tensor")  # one is the tensors' segment
    assert recorded <= returned + 1
    if process["exact"]:
        assert live_bytes(process) == held_after(recorded)
    first_missing = min(recorded, returned - 1)
    missing = times[(returned - 1) % TIMES] - times[first_missing % TIMES]
    return process, max(returned - recorded, 0), missing / 1e6


@pytest.mark.parametrize("layer", ["driver", "tensor"])
def test_sigkill_loses_no_call_that_returned(job, layer):
    """A recorder that is starved for half a second gives up events and says so. Such a moment gets
    three tries, since a stall does not come back."""
    generator = random.Random(1)
    kills, admitted = sample(40, 1000), 0
    for _ in range(kills):
        microseconds = int(10 ** generator.uniform(1, 5.5))
        size = generator.choice(["1M", "64M"])
        for _ in range(3):
            process, missing, _ = kill(job, microseconds, layer=layer, CUTRACE_SIZE=size)
            assert process["ended"] == "killed"
            if process["exact"]:
                break
            assert process["events_lost"], process["notes"]
            admitted += 1
        assert process["exact"] and not missing, microseconds
    assert admitted <= kills // 20
    print(f"{kills} kills, {admitted} tries with a stated loss")


@pytest.mark.parametrize("layer", ["driver", "tensor"])
def test_sigkill_without_the_mapping_at_full_speed_gives_no_wrong_total(job, layer):
    """The queue wraps many times. `kill` checks the total of each trace that claims to be exact."""
    moments = range(100_000, 300_000, sample(50_000, 5_000))
    kills = [kill(job, at, layer=layer, CUTRACE_SIZE="1M", CUTRACE_OFF="mmap") for at in moments]
    assert any(process["exact"] and process["events"] for process, _, _ in kills)


def test_a_trace_can_be_read_while_it_is_written(job):
    line = command("killed", "progress", 120_000_000, 0, "driver")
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


@pytest.mark.parametrize(
    "unmapped", [{"CUTRACE_OFF": "mmap"}, {"preload": "bad_disk", "BAD_DISK_REMOTE": 1}], ids=repr
)
def test_sigkill_without_the_mapping_loses_at_most_100_ms(job, unmapped):
    """The clock is the job's own, a call after each millisecond of sleep, so it slows down with
    the machine. A moment also gets three tries: a stall does not come back at the same moment,
    and a flush period that is too long does."""
    losses = []
    for microseconds in range(150_000, 400_000, sample(25_000, 2_500)):
        for _ in range(3):
            process, missing, milliseconds = kill(job, microseconds, 1000, **unmapped)
            losses.append(milliseconds)
            if missing <= 100 and process["exact"]:
                break
        else:
            pytest.fail(f"{missing} calls are missing at {microseconds} us")
    losses.sort()
    print(f"{len(losses)} kills: median {losses[len(losses) // 2]:.0f} ms, most {losses[-1]:.0f}")
