"""No hook waits for a lock of the dynamic loader's. One that did would hang these programs."""

import pytest
from support.harness import MIB, recorder_lines
from support.safety import TIB, bytes_under, exact_process, holds, live_bytes, run_both, run_traced


@pytest.mark.parametrize("place", ["constructor", "destructor", "callback"])
@pytest.mark.parametrize("thread", ["other", "same"])
@pytest.mark.parametrize("route", ["looked_up", "runtime", "tensor"])
def test_first_calls_are_recorded_with_their_stacks(job, place, route, thread):
    run = run_both(job, "loader", place, route, thread)
    assert (run.holds, run.lines) == (2 * MIB, [])
    assert bytes_under(exact_process(job, run.holds), "function", f"{route}_call") == run.holds


@pytest.mark.parametrize(
    ("place", "thread"), [("constructor", "other"), ("constructor", "same"), ("callback", "other")]
)
def test_a_failure_is_reported(job, place, thread):
    run = run_traced(job, "loader", place, "failing", thread)
    assert run.stdout == f"2\nholds {2 * MIB}\n"
    assert "failing_call" in run.stderr
    assert exact_process(job, 2 * MIB)["oom"]["requested_bytes"] == TIB


@pytest.mark.parametrize("place", ["constructor", "destructor"])
def test_a_thread_inside_the_loader_can_load_the_unwinder(job, place):
    run = run_both(job, "loader", place, "linked", "same")
    assert (run.holds, run.lines) == (2 * MIB, [])
    assert bytes_under(exact_process(job, run.holds), "function", "linked_call") == run.holds


@pytest.mark.parametrize("place", ["constructor", "callback"])
def test_an_unwinder_that_cannot_be_loaded_in_time_is_given_up(job, place):
    """By this route no dlsym of the job's has given a safe moment to load it."""
    run = run_traced(job, "loader", place, "linked", "other")
    (line,) = recorder_lines(run.stderr)
    assert "the dynamic loader is busy" in line
    process = job.process()
    assert live_bytes(process) == holds(run.stdout) == 2 * MIB
    assert any("libunwind" in note for note in process["notes"])
