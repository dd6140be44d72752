"""A disk that is full, failing, hung or gone costs the trace, and never the job."""

import errno
import os
import re
import signal
import subprocess

import pytest
from support.harness import MIB, sample
from support.safety import (
    command,
    exact_process,
    holds,
    live_bytes,
    run_both,
    unsanitized,
    until_kept_up,
)

JOB = ("keep=10", "churn=3000", "oom", "churn=3000", "keep=10")
FOREVER = 10**9


def run_on_bad_disk(job, fault, *steps, **options):
    (job.folder / "disk-failed").unlink(missing_ok=True)
    return run_both(job, "script", *steps or JOB, preload="bad_disk", BAD_DISK=fault, **options)


def assert_report_is_somewhere(job, run):
    saved = [path.read_text() for path in job.out.glob("*.oom.txt")]
    (report,) = saved or run.stderr.split("so here it is:\n")[1:]
    assert "run_out" in report and "Recorded:" in report
    assert not list(job.out.glob("*.part"))


def assert_exact_or_says_not(job, run):
    process = job.process()
    if process["loss"] == "none":
        assert live_bytes(process) == run.holds
    else:
        assert run.lines and re.search("damaged|disk stalled or failed", process["notes"][-1])


def complaints(run):
    return [line for line in run.lines if line.startswith("cutrace: cannot")]


@pytest.mark.parametrize("how", [errno.EIO, "torn"])
def test_any_one_write_may_fail(job, how):
    for number in sample([1, 2, 3, 5, 9, 11, 12, 13, 15, 19], range(1, 40)):
        fault = f"pwrite {how} {number} {number}"
        settings = {"CUTRACE_SIZE": "1M"}
        run = until_kept_up(job, lambda f=fault, s=settings: run_on_bad_disk(job, f, **s))
        assert_report_is_somewhere(job, run)
        assert len(complaints(run)) <= 1
        if number == 1:
            assert "cannot create a trace" in run.stderr and not job.traces()
        else:
            assert number > 15 or (job.folder / "disk-failed").exists()
            exact_process(job, run.holds)


@pytest.mark.parametrize("fault", [f"short 1 {FOREVER}", f"{errno.EINTR} 1 30"])
def test_short_and_interrupted_writes_are_continued(job, fault):
    run = run_on_bad_disk(job, f"pwrite {fault}")
    assert not complaints(run)
    exact_process(job, run.holds)


@pytest.mark.parametrize(("size", "first"), [("1M", 3), ("1M", 6), ("64M", 4)])
def test_a_disk_that_fills_up(job, size, first):
    fault = f"pwrite {errno.ENOSPC} {first} {FOREVER}"
    run = run_on_bad_disk(job, fault, CUTRACE_SIZE=size)
    (complaint,) = complaints(run)
    assert "No space left on device" in complaint
    assert_report_is_somewhere(job, run)
    assert_exact_or_says_not(job, run)


def test_the_trace_keeps_to_a_file_size_limit(job):
    steps = [f"limit-files={2 * MIB}", *JOB]
    run = until_kept_up(job, lambda: run_both(job, "script", *steps))
    assert "the file size limit keeps the trace to 2.00 MiB" in run.lines[0]
    exact_process(job, run.holds)


@pytest.mark.parametrize("first", [(), ("keep",)], ids=["at the start", "later"])
def test_a_tiny_file_size_limit_raises_no_signal(job, first):
    run = run_both(job, "script", *first, "limit-files=5000", *JOB)
    (complaint,) = complaints(run)
    assert "File too large" in complaint
    assert_report_is_somewhere(job, run)
    assert_exact_or_says_not(job, run)


@pytest.mark.parametrize("error", [errno.EROFS, errno.EACCES, errno.EDQUOT])
@pytest.mark.parametrize("call", ["openat", "mkdirat"])
def test_with_a_read_only_folder_the_report_goes_to_stderr(job, call, error):
    run = run_on_bad_disk(job, f"{call} {error} 1 {FOREVER}")
    (complaint,) = complaints(run)
    assert str(job.out) in complaint and os.strerror(error) in complaint
    assert not job.traces()
    assert_report_is_somewhere(job, run)


def test_a_folder_that_is_a_file(job):
    job.out.write_text("mine")
    run = run_both(job, "script", *JOB)
    assert "Not a directory" in complaints(run)[0] and "so here it is" in run.stderr
    assert job.out.read_text() == "mine"


@unsanitized("sh would inherit it")
def test_an_oom_brings_back_a_vanished_folder_and_its_trace(job):
    steps = ["keep=10", "churn=3000", "remove-traces", *JOB]
    settings = {"CUTRACE_SIZE": "1M"}
    run = until_kept_up(job, lambda: run_both(job, "script", *steps, **settings))
    assert_report_is_somewhere(job, run)
    assert exact_process(job, run.holds)["events"] == 30 + 18000 + 1
    assert job.timeline()[0]["time"] == 0


@unsanitized("sh would inherit it")
def test_without_an_oom_a_vanished_folder_stays_away(job):
    run = run_both(job, "script", "keep", "remove-traces", "keep")
    assert run.lines == [f"cutrace: the trace in {job.out} was deleted while the job ran"]
    assert not job.out.exists()


def test_a_disk_that_stalls_for_a_while_costs_nothing(job):
    """The job makes many times what the queue holds during one write."""
    steps = ["keep=10", "churn=30000", "keep"]
    run = until_kept_up(
        job, lambda: run_on_bad_disk(job, "pwrite slow 3 3", *steps, CUTRACE_SIZE="1M")
    )
    assert not run.lines
    assert exact_process(job, run.holds)["events"] == 11 + 60000


def cut_to(size):
    return lambda trace, _: os.truncate(trace, size)


@pytest.mark.parametrize(
    "change",
    [cut_to(0), cut_to(4096), lambda trace, copy: trace.write_bytes(copy)],
    ids=["emptied", "cut", "copied over"],
)
def test_a_trace_that_is_changed_under_the_job_is_mended(job, change):
    steps = ["keep=10", "oom", "wait", "churn=3000", "oom", "wait", "churn=3000", "oom", "keep"]
    with job.start(
        *command("script", *steps), traced=False, popen={"stdin": subprocess.PIPE}
    ) as run:
        run.stdout.readline()
        (trace,) = job.traces()
        copy = trace.read_bytes()
        print(file=run.stdin, flush=True)
        run.stdout.readline()
        change(trace, copy)
        stdout, stderr = run.communicate("\n", timeout=60)
    assert run.returncode == 0 and stderr.count("something else changed the trace") == 1
    process = exact_process(job, holds(stdout))
    assert (process["oom_count"], process["events"]) == (3, 11 + 12000 + 3)


@pytest.mark.parametrize("number", [3, 4, 5])  # after the header and .gitignore
def test_a_trace_that_is_emptied_between_two_writes_is_mended(job, number):
    steps = ["keep=10", "oom", "churn=3000", "oom", "keep"]
    run = run_on_bad_disk(job, f"pwrite emptied {number} {number}", *steps)
    assert "something else changed the trace" in run.stderr
    assert exact_process(job, run.holds)["oom_count"] == 2


def test_a_write_that_hangs(job):
    """The job has far more events than the queue holds, and ends all the same."""
    steps = ["keep=10", "churn=10000", "oom", "keep"]
    run = run_on_bad_disk(job, f"pwrite hang 3 {FOREVER}", *steps, CUTRACE_SIZE="1M")
    assert "the disk does not answer" in run.stderr
    assert_report_is_somewhere(job, run)
    assert job.process()["loss"] == "end"


@pytest.mark.parametrize("ending", [(), ("quit",)], ids=["exit", "_exit"])
def test_the_last_of_many_ooms_is_printed_though_the_disk_hangs(job, ending):
    run = run_on_bad_disk(job, f"pwrite hang 2 {FOREVER}", "keep", "oom=6", *ending)
    reports = run.stderr.split("so here it is:\n")[1:]
    assert (
        "failure" not in reports[0].partition("Asked")[0]
        and "failure 6 of this process" in reports[-1]
    )


def test_a_trace_that_never_opens(job):
    steps = ["keep=10", "oom", "die"]
    run = run_on_bad_disk(job, f"openat hang 1 {FOREVER}", *steps, status=-signal.SIGKILL)
    assert "the disk does not answer" in run.stderr
    assert_report_is_somewhere(job, run)
