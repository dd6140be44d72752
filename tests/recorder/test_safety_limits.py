"""More failures, blocks, stacks or events than there is room for."""

import signal

import pytest
from support.harness import MIB, sample, without_native_lines
from support.safety import (
    TIB,
    bytes_under,
    clear,
    exact_process,
    live_bytes,
    run_both,
    run_traced,
    unsanitized,
    until_kept_up,
)

OWN_MALLOC = unsanitized("its malloc comes before the scarce one")


def run_in_small_ring(job, *steps, **options):
    run = until_kept_up(job, lambda: run_both(job, "script", *steps, CUTRACE_SIZE="1M", **options))
    assert job.traces()[0].stat().st_size <= MIB
    return run


def has_note(process, words):
    return any(words in note for note in process["notes"])


def test_10000_caught_ooms_leave_little_and_keep_the_first_and_last(job):
    run = run_in_small_ring(job, "keep=100", "oom=10000", "keep")
    assert 5 <= len(run.lines) <= 30
    process = exact_process(job, run.holds)
    assert process["oom_count"] == 10000
    assert process["first_oom"]["requested_bytes"] == TIB + 1
    assert process["oom"]["requested_bytes"] == TIB + 10000
    first, last = (next(job.out.glob(name)) for name in ("*.oom.txt", "*.last-oom.txt"))
    assert len(job.files()) == 3
    assert first.stat().st_size + last.stat().st_size < 20000
    assert without_native_lines(job.text()).startswith(last.read_text())


def test_more_blocks_than_the_ring_holds_become_totals_by_site(job):
    blocks = sample(120000, 1000000)
    run = run_in_small_ring(job, f"keep={blocks}", "churn=30000", "oom")
    process = exact_process(job, run.holds)
    assert has_note(process, "only for totals by site")
    (site,) = process["devices"][0]["live_sites"]
    assert (site["bytes"], site["blocks"]) == (run.holds, blocks)
    assert bytes_under(process, "function", "keep") == run.holds
    assert process["oom"]["allocated_bytes"] == run.holds
    assert job.timeline()[-1]["allocated_bytes"] == run.holds


def test_a_kill_after_a_folded_checkpoint_gives_no_wrong_total(job):
    steps = ["keep=120000", "oom", "churn=100", "keep=100", "die"]
    run = run_in_small_ring(job, *steps, status=-signal.SIGKILL)
    process = job.process()
    if process["exact"]:
        assert live_bytes(process) == run.holds
    else:
        assert has_note(process, "cannot follow a folded checkpoint")
    assert process["oom"]["requested_bytes"] == TIB + 1


def test_more_stacks_than_the_ring_holds_become_one_unknown_site(job):
    run = run_in_small_ring(job, "keep=500", "stacks=20000")
    process = exact_process(job, run.holds)
    assert has_note(process, "no room for every stack")
    sites = process["devices"][0]["live_sites"]
    assert sum(site["bytes"] for site in sites) == run.holds
    assert [site["blocks"] for site in sites[:2] if site["stack"]] == [500]


def test_more_stacks_than_the_recorder_keeps_become_one_unknown_site(job):
    run = until_kept_up(job, lambda: run_both(job, "script", "stacks=110000", "oom"))
    assert sum("too many distinct stacks" in line for line in run.lines) == 1
    assert "There were too many distinct stacks" in job.text()
    assert job.timeline()[-1]["allocated_bytes"] == run.holds


def run_out_of_host_memory(job, number, **options):
    """Refuses the recorder's allocations from that number on. Returns the run and its report."""
    clear(job)
    steps = ["keep=10", "churn=3000", "oom", "keep=10"]
    run = run_both(job, "script", *steps, preload="scarce_memory", SCARCE_FROM=number, **options)
    process = job.process() if job.traces() else None
    assert not process or not process["exact"] or live_bytes(process) == run.holds, number
    return run, process


@OWN_MALLOC
def test_the_recorder_may_run_out_of_host_memory_anywhere(job):
    for number in sample([1, 9, 14, 20, 30, 45, 100], range(1, 150)):
        run, _ = run_out_of_host_memory(job, number)
        assert run.stderr.count("out of host memory") == 1


@OWN_MALLOC
def test_a_trace_learns_that_host_memory_ran_out(job):
    """The later numbers fall on the thread that writes the file, as it saves the report."""
    for number in sample([218, 386, 393], range(150, 400, 5)):
        run, process = run_out_of_host_memory(job, number)
        assert run.stderr.count("out of host memory") == 1
        assert (process["exact"], process["ended"]) == (False, "exit"), number


@OWN_MALLOC
def test_host_memory_may_run_out_under_a_lock(job):
    _, process = run_out_of_host_memory(job, 10**9, SCARCE_UNDER_LOCK=1)
    assert (process["exact"], process["ended"]) == (False, "exit")


@pytest.mark.parametrize("threads", [0, 1, 2, 3])
@OWN_MALLOC
def test_the_recorder_may_be_refused_its_threads(job, threads):
    options = {"preload": "scarce_memory", "SCARCE_THREADS": threads}
    (line,) = run_both(job, "script", "keep", "oom", **options).lines
    assert "cannot start the recorder's threads" in line
    assert len(job.traces()) == (threads > 2)  # the third is the one that writes
    if job.traces():
        process = job.process()
        assert (process["exact"], process["ended"]) == (False, "exit")


@OWN_MALLOC
def test_events_that_were_dropped_just_before_a_kill_are_counted(job):
    steps = ["keep=10", "stall=1", "churn=20000", "stall=0", "die"]
    run_traced(job, "script", *steps, preload="scarce_memory", CUTRACE_SIZE="1M", status=-9)
    process = job.process()
    assert not process["exact"] and process["events"] + process["events_lost"] == 10 + 40000


@OWN_MALLOC
def test_a_recorder_that_stalls_drops_events_and_counts_them(job):
    steps = ["keep=10", "stall=1", "churn=20000", "stall=0", "churn=20000"]
    run = run_both(job, "script", *steps, preload="scarce_memory", CUTRACE_SIZE="1M")
    assert len(run.lines) == 1 and "dropping events" in run.lines[0]
    process = job.process()
    assert not process["exact"] and has_note(process, "events were lost")
    assert process["events"] + process["events_lost"] == 10 + 80000


@pytest.mark.parametrize("ending", [(), ("quit",), ("die",)], ids=["exit", "_exit", "kill"])
@OWN_MALLOC
def test_an_oom_and_its_stack_get_past_a_full_queue(job, ending):
    steps = ["keep=10", "stall=1", "churn=20000", "stacks=30", "oom", "stall=0", *ending]
    run_traced(job, "script", *steps, preload="scarce_memory", CUTRACE_SIZE="1M", status=None)
    process = job.process()
    assert process["events_lost"] and process["events"] + process["events_lost"] == 10 + 40000 + 31
    assert process["oom"]["requested_bytes"] == TIB + 1
    assert "run_out" in [frame["function"] for frame in process["oom"]["stack"]]
