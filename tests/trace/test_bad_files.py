"""Files that are missing, cut, altered or no trace. tests/trace/test_damage.c has the sweeps."""

import gzip
import json
import os
import random
import struct

import pytest
from support.harness import Job, cutrace, sample
from support.safety import holds, live_bytes, run_traced

HEADER_SIZE = 4096
COMMANDS = [("report",), ("report", "--json"), ("timeline",), ("timeline", "--csv")]


@pytest.fixture(scope="module", params=["exited", "killed"])
def original(request, tmp_path_factory):
    """A trace's bytes, and what its job held."""
    job = Job(tmp_path_factory.mktemp("original"))
    steps = ["keep=20", "churn=1000", "oom", "churn=1000", "keep=5"]
    steps += ["die"] if request.param == "killed" else []
    run = run_traced(job, "script", *steps, status=None, CUTRACE_SIZE="1M")
    return job.traces()[0].read_bytes(), holds(run.stdout)


def assert_refused(path, reason):
    for command in COMMANDS:
        result = cutrace(*command, path, status=2)
        assert (result.stdout, result.stderr) == ("", f"cutrace: {path}: {reason}\n")


def test_what_is_not_a_file(tmp_path):
    assert_refused(tmp_path / "missing", "No such file or directory")
    os.mkfifo(tmp_path / "pipe")
    assert_refused(tmp_path / "pipe", "nothing came through it")
    assert_refused("/dev/zero", "not a regular file")
    assert "no *.cutrace files here" in cutrace("report", tmp_path, status=2).stderr


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        (lambda trace: b"", "the file is empty"),
        (lambda trace: b"cutrace: GPU allocation failed\n", "not a cutrace trace"),
        (lambda trace: bytes(len(trace)), "not a cutrace trace"),
        (lambda trace: gzip.compress(bytes(len(trace))), "not a cutrace trace"),
        (lambda trace: trace[:5], "the trace is cut short inside its header"),
        (lambda trace: trace[:40], "the trace is cut short inside its header"),
        (lambda trace: trace[:30] + bytes(8) + trace[38:], "the trace's header is damaged"),
        (
            lambda trace: trace[:8] + struct.pack("<I", 99) + trace[12:],
            "the trace has a newer format than this cutrace reads; upgrade cutrace",
        ),
    ],
    ids=["empty", "text", "zeros", "gzip", "cut magic", "cut header", "altered header", "newer"],
)
def test_what_cannot_be_read(tmp_path, original, change, reason):
    path = tmp_path / "bad.cutrace"
    path.write_bytes(change(original[0]))
    assert_refused(path, reason)


def read_damaged(path, content, held):
    """Returns the report, which has the right total or says that something is missing."""
    path.write_bytes(content)
    result = cutrace("report", "--json", path)
    (process,) = json.loads(result.stdout)["processes"]
    if process["exact"]:
        assert (live_bytes(process), result.stderr) == (held, "")
    else:
        assert process["events_lost"] is None
        assert f"cutrace: {path}: {process['notes'][-1]}\n" == result.stderr
        assert process["notes"][-1] in cutrace("report", path).stdout
    cutrace("timeline", path)
    return process


def offsets_in_use(trace, count):
    used = [offset for offset in range(HEADER_SIZE, len(trace)) if trace[offset]]
    return sorted(random.Random(1).sample(used, count))


def test_a_longer_part_of_a_cut_file_shows_more(tmp_path, original):
    trace, held = original
    cuts = [HEADER_SIZE, *offsets_in_use(trace, sample(12, 500)), len(trace)]
    reports = [read_damaged(tmp_path / "cut.cutrace", trace[:cut], held) for cut in cuts]
    events = [report["events"] for report in reports]
    assert events == sorted(events) and len(set(events)) > 2
    assert (events[0], events[-1]) == (0, 20 + 4000 + 1 + 5)
    assert (reports[0]["exact"], reports[-1]["exact"]) == (False, True)


def test_an_altered_byte_gives_the_right_total_or_a_warning(tmp_path, original):
    trace, held = original
    for offset in offsets_in_use(trace, sample(12, 500)):
        altered = bytearray(trace)
        altered[offset] ^= 0x10
        read_damaged(tmp_path / "altered.cutrace", altered, held)


def test_a_folder_with_bad_files_shows_the_good_ones(job):
    for rank in range(3):
        run_traced(job, "script", "keep", "oom", RANK=rank, WORLD_SIZE=3, CUTRACE_JOB="job")
    cut = job.traces()[1]
    cut.write_bytes(cut.read_bytes()[: HEADER_SIZE + 10])
    (job.out / "empty.cutrace").touch()
    (job.out / "folder.cutrace").mkdir()
    (job.out / "link.cutrace").symlink_to("nowhere")
    (job.out / "text\033[2J.cutrace").write_text("text")
    for command in COMMANDS:
        complaints = cutrace(*command, job.out).stderr
        assert "\033" not in complaints
        for name in ("empty", "folder", "link", "text"):
            assert complaints.count(f"{job.out}/{name}") == 1
    assert [(process["rank"], process["exact"]) for process in job.processes()] == [
        (0, True),
        (1, False),
        (2, True),
    ]
