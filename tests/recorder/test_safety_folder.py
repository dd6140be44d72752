"""The folder for traces takes little, leaves the disk some room, and suits git and other users."""

import json
import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest
from support.harness import BUILD, CLI, KIB, LIBRARY, MIB, PROGRAMS, clean_environment
from support.safety import TIB, exact_process, run_both, run_traced, until_kept_up

IN_NAMESPACE = ["unshare", "-Urm", "sh", "-ec"]


@pytest.mark.parametrize("ending", [(), ("quit",), ("die",)], ids=["exit", "_exit", "kill"])
@pytest.mark.parametrize(("churn", "most"), [(0, 8 * KIB), (100000, 8 * KIB + 200000 * 20)])
def test_a_trace_takes_what_it_holds(job, ending, churn, most):
    run_traced(job, "script", "keep", f"churn={churn}", *ending, status=None)
    status = job.traces()[0].stat()
    assert status.st_size <= most and status.st_blocks * 512 <= 2 * most


def run_on_small_disk(job, size, *steps, before=":"):
    """Returns the run, with the bytes that were `free` after it."""
    mount = f"mkdir -p small; mount -t tmpfs -o size={size} none small"
    if subprocess.run([*IN_NAMESPACE, mount], cwd=job.folder, capture_output=True).returncode:
        pytest.skip("needs user namespaces, to mount a small tmpfs")
    after = 'stat -f -c "%a %S" small >free; rm -f small/filler; cp -r small cutrace-out'
    script = f'{mount}; {before}; "$@"; {after}'
    run = run_both(job, "script", *steps, prefix=[*IN_NAMESPACE, script, "sh"], CUTRACE_DIR="small")
    blocks, block_size = map(int, (job.folder / "free").read_text().split())
    run.free = blocks * block_size
    return run


def test_on_a_small_disk_the_ring_wraps_early_and_keeps_the_oom(job):
    earlier = "head -c 16M /dev/zero >small/earlier.cutrace"
    steps = ["keep=10", "churn=700000", "oom", "keep"]
    run = until_kept_up(job, lambda: run_on_small_disk(job, "20m", *steps, before=earlier))
    assert MIB <= run.free <= 2 * MIB
    assert run.stderr.count("nearly full; the trace stops growing") == 1
    assert (job.out / "earlier.cutrace").stat().st_size == 16 * MIB
    (job.out / "earlier.cutrace").unlink()
    process = exact_process(job, run.holds)
    assert process["detailed_from"] > 0 and "nearly full" in process["notes"][-1]
    assert process["oom"]["requested_bytes"] == TIB + 1
    assert len(list(job.out.glob("*.oom.txt"))) == 1


def test_a_disk_that_others_fill_all_at_once_still_gets_the_oom(job):
    steps = ["keep=10", "churn=300000", "oom", "fill-disk=30", "churn=600000", "oom", "keep"]
    run = until_kept_up(job, lambda: run_on_small_disk(job, "30m", *steps))
    assert run.stderr.count("nearly full; the trace stops growing") == 1
    process = exact_process(job, run.holds)
    assert process["oom"]["requested_bytes"] == TIB + 2


@pytest.mark.parametrize("earlier", [0, 1])
def test_an_oom_with_no_room_is_told_from_the_header(job, earlier):
    steps = ["keep=10", f"oom={earlier}", "fill-disk=30", "churn=20000", "oom", "keep"]
    run = run_on_small_disk(job, "30m", *steps)
    assert "nearly full" in run.stderr and job.process()["oom_count"] == earlier + 1
    assert "Asked for 1.00 TiB at" in job.text() and "no failure" not in job.text()


def test_with_no_room_for_a_ring_the_trace_ends_and_says_so(job):
    run = run_on_small_disk(job, "400k", "keep=10", "churn=100000", "oom", "keep")
    assert run.free >= 20 * KIB and run.stderr.count("nearly full") == 1
    (report,) = job.out.glob("*.oom.txt")
    assert "run_out" in report.read_text()
    assert not job.process()["exact"] and "nearly full" in job.text()
    assert "No OOM" not in job.text()


def test_a_disk_that_is_nearly_full_already_is_left_alone(job):
    run = run_on_small_disk(job, "2m", "keep", "oom", before="head -c 2000K /dev/zero >small/data")
    assert run.free == 48 * KIB and os.listdir(job.out) == ["data"]
    assert "could not be saved (the disk is nearly full)" in run.stderr and "run_out" in run.stderr


@pytest.mark.parametrize(
    ("size", "free", "traces"), [(10**6, 1024, 0), (10**6, 1026, 1), (1000, 50, 0), (1000, 52, 1)]
)
def test_the_room_that_is_left_is_a_twentieth_or_a_gib(job, size, free, traces):
    run = run_both(job, "script", "keep", preload="bad_disk", BAD_DISK_MIB=f"{size} {free}")
    assert (len(job.traces()), len(run.lines)) == (traces, 1 - traces)


def untracked(job):
    git = ["git", "-C", job.folder]
    subprocess.run([*git, "init", "-q"], check=True)
    listing = [*git, "ls-files", "--others", "--exclude-standard", "cutrace-out"]
    return subprocess.check_output(listing, text=True).split()


def test_git_ignores_the_folder_but_not_what_the_user_adds(job):
    run_traced(job, "script", "keep", "oom=5", RANK=0, WORLD_SIZE=2, CUTRACE_JOB="job")
    assert len(os.listdir(job.out)) == 5 and untracked(job) == []
    (job.out / "notes.txt").touch()
    assert untracked(job) == ["cutrace-out/notes.txt"]


@pytest.mark.parametrize("name", ["train.py", ".gitignore"])
def test_a_folder_of_the_users_gets_no_gitignore(job, name):
    job.out.mkdir()
    (job.out / name).write_text("mine")
    run_traced(job, "script", "keep")
    assert {path.name for path in job.out.iterdir()} == {name, job.traces()[0].name}
    assert (job.out / name).read_text() == "mine"


@pytest.fixture
def project():
    """Outside pytest's folder and the checkout, which other users may be unable to enter."""
    if os.geteuid():
        pytest.skip("needs root, to act as other users")
    with tempfile.TemporaryDirectory() as name:
        os.chmod(name, 0o755)
        for path in [CLI, LIBRARY, PROGRAMS / "safety_script", *BUILD.glob("sim/libcuda*.so.*")]:
            shutil.copy(path, name)
        (Path(name) / "project").mkdir()
        yield Path(name) / "project"


def run_as(user, project, *command, **variables):
    result = subprocess.run(
        [project.parent / command[0], *command[1:]],
        env=clean_environment() | {"LD_LIBRARY_PATH": project.parent} | variables,
        cwd=project,
        user=user,
        group=user,
        extra_groups=[1000],
        umask=0o022,
        capture_output=True,
        text=True,
    )
    assert (result.returncode, result.stderr) == (0, "")
    return result.stdout


@pytest.mark.parametrize(("mode", "group"), [(0o1777, 0), (0o775, 1000), (0o2770, 1000)])
@pytest.mark.parametrize("name", ["cutrace-out", "traces"])
def test_each_user_of_a_shared_folder_gets_a_trace(project, mode, group, name):
    os.chown(project, 0, group)
    project.chmod(mode)
    for user in 1001, 1002:
        run_as(
            user, project, "cutrace", "run", "../safety_script", f"keep={user}", CUTRACE_DIR=name
        )
    for user in 1001, 1002:
        report = json.loads(run_as(user, project, "cutrace", "report", "--json", CUTRACE_DIR=name))
        assert [process["events"] for process in report["processes"]] == [user]
    modes = {path.name: path.stat().st_mode & 0o1022 for path in project.iterdir()}
    if name == "traces":
        assert modes == {"traces": 0, "traces-1002": 0}
    else:
        assert modes == {name: 0o1000 | mode & 0o022}
