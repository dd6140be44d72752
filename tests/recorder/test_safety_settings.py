"""Settings as people write them, and files that only their owner can read."""

import os
import stat

import pytest
from support.format_reader import Trace
from support.harness import GIB, MIB
from support.safety import command, exact_process, holds, run_both, run_traced

STRANGER = 12345
NEEDS_ROOT = pytest.mark.skipif(
    os.geteuid() != 0, reason="needs root, to make a link another user's"
)


def planned_size(job, **settings):
    run = run_both(job, "script", "keep", **settings)
    exact_process(job, run.holds)
    return Trace(job.traces()[0].read_bytes()).identity.size_limit, run.lines


@pytest.mark.parametrize(
    ("text", "size"),
    [
        *[(text, 32 * MIB) for text in ("32M", "32MiB", "32 mb", '"32M"', "32m\r", "33554432")],
        ("0.5G", GIB // 2),
        ("1M", MIB),
        ("", 64 * MIB),
    ],
)
def test_a_size(job, text, size):
    assert planned_size(job, CUTRACE_SIZE=text) == (size, [])


@pytest.mark.parametrize("text", ["big", "64", "-1M", "0,5G", "1T", "1e9", "64M\033[2J\n.", "%n%s"])
def test_a_bad_size_gets_one_line_and_the_default(job, text):
    size, (line,) = planned_size(job, CUTRACE_SIZE=text)
    assert size == 64 * MIB
    assert line.startswith("cutrace: CUTRACE_SIZE: ") and line.endswith("; using 64M")
    assert line.isprintable()


@pytest.mark.parametrize(
    ("text", "layers"),
    [
        *[(text, ["driver"]) for text in ("native", "NVML, Native", "'nvml native'", "native;\r")],
        *[(text, ["driver", "native"]) for text in ("", "none", "nvml")],
    ],
)
def test_parts_to_turn_off(job, text, layers):
    run = run_both(job, "script", "keep", CUTRACE_OFF=text)
    assert not run.lines
    assert exact_process(job, run.holds)["layers"] == layers


def test_an_unknown_part_gets_one_line_and_the_others_apply(job):
    run = run_both(job, "script", "keep", CUTRACE_OFF="nativ,native,x")
    (line,) = run.lines
    assert 'CUTRACE_OFF: "nativ" is none of driver, tensor' in line
    assert exact_process(job, run.holds)["layers"] == ["driver"]


@pytest.mark.parametrize(
    ("text", "folder"),
    [
        ("", "cutrace-out"),
        ("a/b/../c//", "a/c"),
        ("my traces é", "my traces é"),
        ('"quoted"', "quoted"),
        ("windows\r", "windows"),
        ("blanks \t", "blanks"),
        ("~/traces", "home/traces"),
        ("~", "home"),
        ("%s%n", "%s%n"),
    ],
)
def test_a_folder(job, text, folder):
    run = run_both(job, "script", "keep", CUTRACE_DIR=text, HOME=job.folder / "home")
    job.out = job.folder / folder
    assert not run.lines
    exact_process(job, run.holds)


def test_files_are_for_their_owner_alone(job):
    run_traced(job, "script", "keep", "oom=2", popen={"umask": 0})
    modes = [stat.S_IMODE(path.stat().st_mode) for path in job.files()]
    assert modes == [0o600] * 3


def test_links_in_place_of_files_are_not_followed(job):
    """The job waits while links are planted at each name that it will use."""
    victim = job.folder / "victim"
    victim.write_text("untouched")
    run_traced(job, "script", "keep")
    (earlier,) = job.traces()
    earlier.unlink()
    line = command("script", "wait", "keep", "oom=2")
    with job.start(*line, traced=False, popen={"stdin": -1}) as process:
        stem = f"{earlier.stem.rpartition('-')[0]}-{process.pid}"
        (job.out / f"{stem}.cutrace").symlink_to(victim)
        (job.out / f"{stem}-2.cutrace").symlink_to(job.folder / "missing")
        os.link(victim, job.out / f"{stem}-3.cutrace")
        for suffix in ("oom.txt", "oom.txt.part", "last-oom.txt", "last-oom.txt.part"):
            (job.out / f"{stem}-4.{suffix}").symlink_to(victim)
        stdout, stderr = process.communicate("\n", timeout=120)
    assert process.returncode == 0, stderr
    assert victim.read_text() == "untouched" and not (job.folder / "missing").exists()
    assert "run_out" in (job.out / f"{stem}-4.oom.txt").read_text()
    exact_process(job, holds(stdout))


def shared_link(job, mode=0o1777):
    shared, target = job.folder / "shared", job.folder / "target"
    target.mkdir()
    shared.mkdir()
    shared.chmod(mode)
    (shared / "link").symlink_to(target)
    return shared / "link", target


def test_the_users_own_link_to_a_folder_is_followed(job):
    link, job.out = shared_link(job)
    exact_process(job, run_both(job, "script", "keep", CUTRACE_DIR=link).holds)


@pytest.mark.parametrize(
    "text", ["shared/link", "./shared/../shared//link/", "/proc/self/cwd/target"]
)
def test_a_chain_of_the_users_own_links_is_followed(job, text):
    _, target = shared_link(job)
    (job.folder / "mine").symlink_to(text)
    job.out = target / "traces"
    exact_process(job, run_both(job, "script", "keep", CUTRACE_DIR="mine/traces").holds)


@pytest.mark.parametrize(
    ("text", "cause"),
    [("missing", "No such file"), ("mine", "a loop of links"), ("/dev/null", "Not a directory")],
)
def test_a_link_that_leads_to_no_folder(job, text, cause):
    (job.folder / "mine").symlink_to(text)
    (line,) = run_both(job, "script", "keep", CUTRACE_DIR="mine").lines
    assert cause in line and not (job.folder / "missing").exists()


@NEEDS_ROOT
@pytest.mark.parametrize("mode", [0o1777, 0o2775, 0o3770], ids=oct)
@pytest.mark.parametrize("path", ["shared/link", "shared/link/traces", "mine", "mine/traces"])
def test_a_strangers_link_to_a_folder_is_refused(job, mode, path):
    link, target = shared_link(job, mode)
    os.lchown(link, STRANGER, STRANGER)
    (job.folder / "mine").symlink_to(link)
    run = run_both(job, "script", "keep", "oom", CUTRACE_DIR=path)
    assert not list(target.iterdir())
    assert "another user's link" in run.lines[0] and "so here it is" in run.stderr


@NEEDS_ROOT
def test_the_link_of_a_shared_folders_owner_is_followed(job):
    link, job.out = shared_link(job, 0o2775)
    for path in (link, link.parent):
        os.lchown(path, STRANGER, STRANGER)
    exact_process(job, run_both(job, "script", "keep", CUTRACE_DIR=link).holds)
