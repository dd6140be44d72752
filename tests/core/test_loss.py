"""No output calls certain what an incomplete trace cannot show, and none doubts what it can. The
traces are written by hand, so their peaks are known."""

import json
import re
import zipfile

import pytest
from support.bundling import every_byte
from support.format_writer import (
    ALLOC,
    DEVICE,
    EXIT,
    FREE,
    LOST,
    SAMPLE,
    TROUBLE,
    batch,
    chunk,
    event,
    header,
    python_site,
    sealed,
    texts,
    v,
)
from support.harness import GIB, MIB, cutrace
from support.safety import command

WRITE_FAILED, END_MISSING, DISK_FULL = 4, 20, 21

# A peak of 3 GiB on a GPU of 16.
START = [
    event(DEVICE, texts("Card", "GPU-0"), size=16 * GIB),
    *python_site(1, "train.py", "step"),
    event(ALLOC, time=1, address=GIB, size=3 * GIB, stack=1),
    event(SAMPLE, a=13 * GIB, b=16 * GIB),
    event(FREE, time=2, address=GIB, size=3 * GIB, stack=1),
]
MORE = [event(ALLOC, time=3, address=GIB, size=GIB, stack=1)]


def trouble(number):
    return event(TROUBLE, a=1 << number)


def body(*last, sequence=2):
    return chunk(1, batch(START)) + chunk(sequence, batch([*MORE, *last]), time=3)


# What each is missing, and its chunks.
CASES = {
    "whole": ("none", body(event(EXIT))),
    "disk full": ("none", body(trouble(DISK_FULL), event(EXIT))),
    "failed write, made good": ("history", body(trouble(WRITE_FAILED), event(EXIT))),
    "failed write, no exit": ("end", body(trouble(WRITE_FAILED))),
    "end missing": ("end", body(trouble(END_MISSING))),
    "cut short": ("end", body(event(EXIT))[:-5]),
    "dropped events": ("events", body(event(LOST, size=7), event(EXIT))),
    "gap": ("events", body(event(EXIT), sequence=3)),
}


def write(folder, case, rank=0):
    folder.mkdir(exist_ok=True)
    (folder / f"{rank}.cutrace").write_bytes(header(rank) + CASES[case][1])
    return folder


@pytest.mark.parametrize("is_bundled", [False, True])
@pytest.mark.parametrize("case", CASES)
def test_every_output_says_what_is_certain(tmp_path, case, is_bundled):
    loss = CASES[case][0]
    may_be_low = loss in ("end", "events")
    whole, path = write(tmp_path / "whole", "whole"), write(tmp_path / "out", case)
    outputs = {}
    if is_bundled:
        cutrace("bundle", path, "-o", path := tmp_path / "bundle.zip")
        outputs["issue.md"] = zipfile.ZipFile(path).read("issue.md").decode()
    outputs["report"] = cutrace("report", path).stdout
    outputs["timeline"] = cutrace("timeline", path).stdout
    outputs["top"] = cutrace("top", path, "--once").stdout
    gate = cutrace("diff", whole, path, "--max-growth=1M", status=2 * may_be_low)
    outputs["diff"] = gate.stdout
    for name, text in outputs.items():
        assert ("at least 3.00 GiB" in text) == may_be_low, name
    for name in ("report", "top"):
        assert "13.00 GiB" in outputs[name]
        assert ("at most 13.00 GiB" in outputs[name]) == may_be_low, name
    assert ("unless frees" in outputs["report"]) == (loss == "events")

    outputs["whatif"] = cutrace("whatif", path).stdout
    outputs["--at oom"] = cutrace("report", path, "--at=oom", status=2).stderr
    claims = {name for name, text in outputs.items() if "no oom" in text.lower()}
    assert claims == (set(outputs) - {"timeline", "top", "diff"} if loss == "none" else set())

    def document(*command):
        return json.loads(cutrace(*command, path, "--json").stdout)

    assert document("report")["processes"][0]["loss"] == loss
    assert document("timeline")["processes"][0]["loss"] == loss
    assert document("whatif")["loss"] == loss
    assert document("diff", whole)["processes"][0]["after"]["loss"] == loss


def rows(folder, *options):
    lines = cutrace("report", folder, *options).stdout.split("\nBelow:")[0].splitlines()
    return {int(line.split()[0]): line for line in lines if line[:4].strip().isdigit()}


def test_a_jobs_table_marks_each_rank_by_itself(tmp_path):
    for rank, case in enumerate(CASES):
        write(tmp_path, case, rank)
    marked = [row.count("at least 3.00 GiB") for row in rows(tmp_path).values()]
    assert marked == [2 * (loss in ("end", "events")) for loss, _ in CASES.values()]
    assert "no oom" not in cutrace("report", tmp_path).stdout.split("\nBelow:")[0].lower()


def test_a_large_jobs_rows_go_by_their_summaries(tmp_path):
    def summary(exited, loss):
        figures = v(2, 3, 3, exited, 1, 3 * GIB + 1, 3 * GIB + 1, 0, 0, 0, 0)
        return sealed(figures + texts("") + v(0, 0, loss))

    for rank in range(40):
        front = header(
            rank, summary=summary(exited=rank not in (5, 6), loss={7: 3, 9: 1}.get(rank, 0))
        )
        room = bytes(2 * MIB if rank == 5 else 0)
        (tmp_path / f"{rank}.cutrace").write_bytes(front + CASES["whole"][1] + room)
    assert [rank for rank, row in rows(tmp_path).items() if "at least" in row] == [5, 7]


@pytest.mark.parametrize("room", [0, 2 * MIB])
def test_a_large_jobs_row_is_never_stale_and_exact(job, room):
    """The process leaves by _exit, which writes no summary."""
    steps = ["keep=3", "oom", f"first-twin={5 * GIB}", "quit"]
    job.run(*command("script", *steps), traced=False, CUTRACE_JOB="job", RANK=0)
    (trace,) = job.traces()
    trace.write_bytes(trace.read_bytes() + bytes(room))
    for rank in range(1, 40):
        write(job.out, "whole", rank)
    row = rows(job.out, "--job=job")[0]
    assert ("5.00 GiB" in row or room) and ("at least" in row) == bool(room)


@pytest.mark.parametrize(("ranks", "absent"), [([0, 1, 2, 3], 0), ([0, 2], 2), ([1], 3)])
def test_ranks_with_no_trace_are_counted(tmp_path, ranks, absent):
    for rank in ranks:
        (tmp_path / f"{rank}.cutrace").write_bytes(header(rank, world=4) + CASES["whole"][1])
    for choice in [], [f"--rank={ranks[0]}"]:
        said = re.findall(r"(\d+) more ranks", cutrace("report", tmp_path, *choice).stdout)
        assert said == [str(absent)] * bool(absent)


@pytest.mark.parametrize("is_bundled", [False, True])
@pytest.mark.parametrize("exited", [0, 1])
def test_a_failure_that_was_cut_off_is_told_from_the_header(tmp_path, exited, is_bundled):
    figures = v(2, 9, 9, exited, 1, 3 * GIB + 1, 3 * GIB + 1, 1, 8, 20 * GIB, 0)
    front = header(1, summary=sealed(figures + texts("secret.py:7 load")))
    path = write(tmp_path / "out", "whole")
    (path / "1.cutrace").write_bytes(front + CASES["cut short"][1])
    if is_bundled:
        cutrace("bundle", path, "-o", path := tmp_path / "bundle.zip")
        assert b"secret" not in every_byte(path)
    assert "20.00 GiB" in rows(path)[1]
    text = cutrace("report", path, "--rank=1").stdout
    assert (
        f"Asked for 20.00 GiB at {'(unknown site)' if is_bundled else 'secret.py:7 load'}" in text
    )
    assert "no failure" not in text and "Headroom" not in text
    if not is_bundled:
        (process,) = json.loads(cutrace("report", path, "--rank=1", "--json").stdout)["processes"]
        assert (process["oom_count"], process["oom"]) == (1, None)
