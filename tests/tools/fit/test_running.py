"""How `cutrace fit` starts a command and ends it. The job takes 10 MiB a sample, on a GPU of 2048
MiB whose context takes 300."""

import json
import os
import shlex
import signal
import sys
import time
from pathlib import Path

import pytest
from support.harness import CLI, MIB, PROGRAMS, ROOT, TESTS, cutrace, sample
from support.terminal import Terminal

JOB = [sys.executable, "-B", TESTS / "programs/python/stepping.py", PROGRAMS]
LINE = shlex.join(map(str, JOB))
SETTINGS = {"traced": False, "CUSIM_CAPACITY": "2G", "PYTHONPATH": ROOT / "python"}
MOST = (2048 - 300) // 10


def fit(job, *arguments, status=0, **settings):
    return job.run(CLI, "fit", "--steps=3", *arguments, status=status, **SETTINGS | settings)


def answer(job, *command, **settings):
    return json.loads(fit(job, "--json", "--at=50", "--", *command, **settings).stdout)


def names(job, suffix):
    return {path.stem for path in job.folder.glob(f"work/*.{suffix}")}


def assert_all_have_ended(job, count):
    pids = names(job, "pid")
    assert len(pids) == count
    assert [pid for pid in pids if Path("/proc", pid).exists()] == []


def assert_saves_are_whole(job):
    assert {name.partition("-")[0] for name in names(job, "begun")} == {"2", "3", "4"}
    assert names(job, "begun") == names(job, "ended")


def test_an_endless_job_is_stopped_with_all_that_it_started(job):
    found = answer(job, *JOB, "{}", "helpers", "logs")
    assert found["at"]["peak_allocated_bytes"] == 500 * MIB and found["at"]["fits"]
    assert MOST - 1 <= found["largest"] <= MOST
    assert_all_have_ended(job, 9)

    again = json.loads(cutrace("fit", found["folder"], "--json", "--at=50", "--steps=3").stdout)
    assert again == found | {"folder": None}
    larger = json.loads(cutrace("fit", found["folder"], "--json", "--capacity=4G").stdout)
    assert 0.99 * (4096 - 300) / 10 <= larger["largest"] <= (4096 - 300) / 10


def test_a_job_that_ends_by_itself(job):
    result = fit(job, "--steps=50", "--sizes=4, 2, 3", *JOB, "{}", "ends")
    assert result.stderr.splitlines() == [f"cutrace: size {n}: ran to its end" for n in (2, 3, 4)]
    assert "by runs at sizes 2, 3 and 4" in result.stdout
    assert "The largest size that fits in 2.00 GiB is 17" in result.stdout


@pytest.mark.parametrize("habit", ["saves", "saves-in-background", "saves-when-told"])
def test_no_save_is_cut_short(job, habit):
    assert answer(job, *JOB, "{}", habit)["largest"]
    assert_saves_are_whole(job)
    assert_all_have_ended(job, 3)


@pytest.mark.skipif(not sample(False, True), reason="it waits 45 s; make test-long runs it")
def test_a_job_that_ignores_the_signal_is_killed_between_saves(job):
    assert answer(job, *JOB, "{}", "deaf", "saves")["largest"]
    assert_saves_are_whole(job)
    assert_all_have_ended(job, 3)


def test_a_script_neither_restarts_the_job_nor_goes_on(job):
    script = f"until {LINE} {{}} saves-when-told; do touch restarted; done; touch went-on"
    assert answer(job, "sh", "-c", script)["largest"]
    assert not list(job.folder.glob("restarted")) + list(job.folder.glob("went-on"))


def test_the_fullest_rank_decides(job):
    script = f"for rank in 0 1; do RANK=$rank WORLD_SIZE=2 {LINE} {{}} saves & done"
    found = answer(job, "sh", "-c", script + "; wait", CUSIM_GPUS=2)
    assert (found["rank"], found["at"]["peak_allocated_bytes"]) == (1, 1000 * MIB)
    assert MOST // 2 - 1 <= found["largest"] <= MOST // 2
    assert_saves_are_whole(job)
    assert_all_have_ended(job, 6)


def test_processes_with_no_rank_that_start_in_any_order(job):
    late = "sleep 0.$(( ({} + gpu) % 2 * 3 ))"
    script = f"for gpu in 0 1; do ({late}; GPU=$gpu {LINE} {{}} ends) & done; wait"
    found = answer(job, "sh", "-c", script, CUSIM_GPUS=2)
    assert (found["device"], found["at"]["peak_allocated_bytes"]) == (1, 1000 * MIB)


def test_children_that_fit_did_not_start_are_left_alone(job):
    script = f"(sleep 600 & echo $! > pid; wait) >/dev/null 2>&1 & exec {CLI} fit {LINE} {{}} ends"
    job.run("sh", "-c", script, **SETTINGS)
    os.kill(int((job.folder / "pid").read_text()), signal.SIGTERM)  # which fails if it is gone


def test_processes_that_share_a_gpu_get_no_largest_size(job):
    found = answer(job, "sh", "-c", f"{LINE} {{}} & {LINE} {{}}")
    assert found["largest"] is None and "share a GPU" in found["reason"]


def test_a_job_whose_memory_does_not_follow_the_size(job):
    found = answer(job, "env", "UNUSED={}", *JOB, "2")
    assert found["largest"] is None and "does not grow with the size" in found["reason"]


def test_a_command_that_fails(job):
    result = fit(job, "--", *JOB, "{}", "fails", "helpers", status=2)
    assert "at size 3 the command exited with status 1" in result.stderr
    assert "    the data is missing \\x1b[2J\n" in result.stderr and not result.stdout
    assert_all_have_ended(job, 6)


@pytest.mark.parametrize(
    ("command", "complaint"),
    [
        (["no-such-program", "{}"], "cannot run no-such-program: No such file"),
        (["echo", "{}"], "at size 2 the command allocated no GPU memory"),
        (["sh", "-c", "kill -9 $$ # {}"], "at size 2 the command died of signal 9"),
    ],
)
def test_a_command_that_makes_no_trace(job, command, complaint):
    assert complaint in fit(job, "--", *command, status=2).stderr


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGKILL])
def test_an_interruption_ends_the_job_too(job, number):
    command = [CLI, "fit", "--steps=1000000", *JOB, "{}", "helpers"]
    with job.start(*command, **SETTINGS) as process:
        while len(names(job, "pid")) < 3:
            assert process.poll() is None
            time.sleep(0.05)
        process.send_signal(number)
        process.communicate(timeout=60)
        assert process.returncode == -number
    assert_all_have_ended(job, 3)


def test_progress_on_a_terminal(job):
    script = f"CUSIM_BUILD={PROGRAMS.parent} {TESTS}/sim/run {LINE} {{}}"
    options = {"cwd": job.folder, "PYTHONPATH": str(ROOT / "python")}
    with Terminal("fit", "--steps=200", "--", "sh", "-c", script, **options) as terminal:
        terminal.until(lambda: b"size 2: pass " in terminal.bytes)
        terminal.until(lambda: "The largest size that fits" in terminal.output)


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can make another user's link")
def test_another_users_link_in_a_shared_folder_is_not_followed(job):
    shared, target = job.folder / "shared", job.folder / "theirs"
    shared.mkdir(), target.mkdir(), shared.chmod(0o2775)
    (shared / "cutrace-out").symlink_to(target)
    os.lchown(shared / "cutrace-out", 54321, 54321)
    result = fit(job, "--", *JOB, "{}", status=2, CUTRACE_DIR=shared / "cutrace-out")
    assert "another user's link" in result.stderr and not list(target.iterdir())
