"""The recorder finds the thread that waits for a worker, and names none where it cannot tell."""

import shutil
import sys

import pytest
from support.harness import MIB, PROGRAMS, recorder_lines
from support.interpreters import SCRIPTS, builds, each_version


def play(job, python, *scenes, library="worker.so"):
    """Returns the line that the program says waits for each size, and what the recorder printed."""
    packages = job.folder / "site-packages"
    packages.mkdir(exist_ok=True)
    shutil.copy(SCRIPTS / "weight_loader.py", packages)
    for name in ("awaited.py", "allocate.py"):
        shutil.copy(SCRIPTS / name, job.folder)
    copy = shutil.copy(PROGRAMS / "worker.so", job.folder / library)
    command = python, "-B", "awaited.py", copy, *scenes
    result = job.run(*command, PYTHONPATH=packages)
    pairs = (map(int, line.split()) for line in result.stdout.splitlines())
    return {size * MIB: line for size, line in pairs}, recorder_lines(result.stderr)


def waiting_line(site):
    start = site["waiting_thread_from"]
    frames = [] if start is None else site["stack"][start:]
    return next((frame["line"] for frame in frames if frame["file"].endswith("awaited.py")), 0)


def assert_lines_match(job, lines, printed):
    expected, found = {}, {}
    for size, line in lines.items():
        expected[line] = expected.get(line, 0) + size
    for site in job.process()["devices"][0]["live_sites"]:
        found[waiting_line(site)] = found.get(waiting_line(site), 0) + site["bytes"]
    assert (found, printed) == (expected, [])


@each_version()
def test_each_block_has_the_line_that_waits_for_it(job, version):
    scenes = "proxy", "package", "pool", "native_task", "joined"
    assert_lines_match(job, *play(job, builds(version, every=False)[0], *scenes))
    calls = [site["call"] for site in job.process()["devices"][0]["live_sites"]]
    assert calls.count("weight_loader.take_later") == 3


def test_new_workers_take_over_no_earlier_ones_answer(job):
    scenes = "unrelated", "joined", "requests_in_turn", "joins_another"
    assert_lines_match(job, *play(job, sys.executable, *scenes))


@each_version()
def test_nccls_caller_spins(job, version):
    python = builds(version, every=False)[0]
    assert_lines_match(job, *play(job, python, "spinning", library="libnccl.so.2"))


@pytest.mark.parametrize(
    "scene",
    ["proxy_alone", "busy_elsewhere", "unrelated", "joins_another", "awaits_another", "two_wait"],
)
def test_no_line_is_named_where_none_is_known_to_wait(job, scene):
    assert_lines_match(job, *play(job, sys.executable, scene))


@each_version()
def test_a_failure_on_a_proxy_thread_is_printed_at_the_waiting_line(job, version):
    lines, printed = play(job, builds(version, every=False)[0], "proxy_fails")
    (line,) = lines.values()
    assert job.process()["oom"]["user_frame"]["line"] == line
    assert f"awaited.py:{line} proxy_fails" in printed[1]


@each_version()
def test_threads_that_change_while_they_are_read(job, version):
    play(job, builds(version, every=False)[0], "restless")
    process = job.process()
    assert process["oom_count"] == 30
    assert process["oom"]["user_frame"]["function"] == "restless"
