"""Children of a traced job, and a job that moves or closes what the recorder uses."""

import signal

import pytest
from support.safety import (
    TIB,
    bytes_under,
    exact_process,
    holds,
    live_bytes,
    run_both,
    run_traced,
    unsanitized,
    until_kept_up,
)


@pytest.mark.parametrize("others", ["unwinding", "loading"])
@unsanitized("its own locks do not survive a fork among threads")
def test_fork_while_other_threads_work(job, others):
    run = until_kept_up(job, lambda: run_traced(job, "forks", others))
    assert not run.stderr
    exact_process(job, holds(run.stdout))


@unsanitized("its own locks do not survive a fork among threads")
def test_fork_while_a_thread_makes_tensors(job):
    run = until_kept_up(job, lambda: run_traced(job, "forks", "tensors"))
    assert not run.stderr
    made = int(run.stdout.split()[0])
    assert exact_process(job, 0)["events"] == 1 + 2 * made


def test_a_fork_handler_may_wait_for_a_thread_that_allocates(job):
    run_both(job, "forks", "fork-handler", preload="locked_pool")
    exact_process(job, 3000)


def test_forked_workers_record_nothing(job):
    run = run_both(job, "forks", "data-workers")
    assert not run.lines and len(job.files()) == 1
    assert exact_process(job, 1400)["events"] == 5


def test_a_child_that_ran_no_fork_handler_records_nothing(job):
    run_both(job, "forks", "bare-fork")
    assert exact_process(job, 1100)["events"] == 2


def test_children_forked_before_the_first_allocation_have_their_own_traces(job):
    run_both(job, "forks", "early-children", CUTRACE_JOB="family")
    processes = job.processes()
    assert sorted(map(live_bytes, processes)) == [100, 200, 300]
    assert {process["ended"] for process in processes} == {"exit"}


@unsanitized("sh would inherit it")
def test_spawned_children_inherit_no_descriptor_and_do_not_end_the_trace(job):
    run = run_both(job, "forks", "spawned", status=-signal.SIGKILL)
    assert not run.lines
    exact_process(job, 1100, "killed")


@pytest.mark.parametrize("steps", [("chdir", "keep", "oom"), ("keep", "chdir", "oom")], ids=repr)
def test_the_folder_is_where_the_job_started(job, steps):
    run = run_both(job, "script", *steps, CUTRACE_DIR=None)
    assert not list((job.folder / "elsewhere").iterdir())
    assert len(list(job.out.glob("*.oom.txt"))) == 1
    exact_process(job, run.holds)


@pytest.mark.parametrize("first", [2, 3])
@unsanitized("to replace a descriptor that another thread has used counts as a race")
def test_a_job_may_close_every_descriptor_and_reuse_the_numbers(job, first):
    steps = ["keep=5", f"take-descriptors={first}", "stacks=5", "oom", "churn=100"]
    run = run_both(job, "script", *steps)
    assert (job.folder / "own-file").stat().st_size == 0
    process = exact_process(job, run.holds)
    assert process["oom"]["requested_bytes"] == TIB + 1
    assert bytes_under(process, "function", "keep") > 0
    assert len(list(job.out.glob("*.oom.txt"))) == 1


@unsanitized("to replace a descriptor that another thread has used counts as a race")
def test_a_known_stack_is_not_taken_for_one_that_could_not_be_unwound(job):
    before = ["churn", "first-twin=1024", "take-descriptors=3"]
    after = ["churn", "second-twin=2048"] * 3 + ["churn", "first-twin=4096"]
    process = exact_process(job, run_both(job, "script", *before, *after).holds)
    assert bytes_under(process, "function", "first_twin") == 1024 + 4096


def test_a_broken_stderr_does_not_kill_the_job(job):
    run = run_both(job, "script", "keep", "break-stderr", "oom")
    assert exact_process(job, run.holds)["oom_count"] == 1
