"""The export command, and snapshots that it writes and cutrace reads again."""

import csv
import gzip
import json
import pickle
import pickletools
import sys

import pytest
from support import format_writer as forge
from support.exported import PEAKS, TOTALS, VIEWER_OPCODES, exported, figures, stacks
from support.harness import ALLOCATE, MIB, PROGRAMS, ROOT, cutrace
from support.sim_ledger import printed_ledgers
from support.snapshot_output import FIXTURES, assert_ends_as_counted, report, says

COUNTERS = json.loads((FIXTURES / "counters.json").read_text())
SNAPSHOT = FIXTURES / "2.16-fragmented.pickle"


def unpacked(name, folder):
    packed = ROOT / f"tests/fixtures/format-1/{name}.cutrace.gz"
    (folder / "in.cutrace").write_bytes(gzip.decompress(packed.read_bytes()))
    return folder / "in.cutrace"


@pytest.mark.parametrize("name", COUNTERS)
def test_a_snapshot_comes_through_whole(tmp_path, name):
    source = FIXTURES / f"{name}.pickle"
    before, after = report(source), report(exported(source, tmp_path))
    assert_ends_as_counted(after, COUNTERS[name], "expandable" in name)
    assert figures(after, TOTALS + PEAKS) == figures(before, TOTALS + PEAKS)
    assert (after["oom_count"], after["notes"]) == (before["oom_count"], before["notes"])


@pytest.mark.parametrize("name", ["torch-oom", "torch-pages"])
def test_a_trace_reads_back_to_the_same_totals_and_stacks(tmp_path, name):
    source = unpacked(name, tmp_path)
    file = exported(source, tmp_path)
    assert {opcode.name for opcode, _, _ in pickletools.genops(file.read_bytes())} <= VIEWER_OPCODES
    before, after = report(source), report(file)
    assert figures(after, TOTALS + PEAKS) == figures(before, TOTALS + PEAKS)
    assert after["simulated"]
    assert stacks(after["oom"]["sites"]) == stacks(before["oom"]["sites"])
    for key in ("requested_bytes", "free_bytes", "reserved_bytes", "stranded_bytes", "stack"):
        assert after["oom"][key] == before["oom"][key]
    segments = pickle.loads(exported(source, tmp_path, "--to", "oom").read_bytes())["segments"]
    assert sum(s["allocated_size"] for s in segments) == before["oom"]["allocated_bytes"]


def test_without_tensors_each_allocation_is_its_own_segment(job):
    ran = job.run(PROGRAMS / "sequence", "linked", 5, 600, CUSIM_GPUS=3)
    history = list(zip(*(ledger for _, ledger in printed_ledgers(ran.stdout)), strict=True))
    process = report(exported(job.out, job.folder))
    assert [d["live_bytes"] for d in process["devices"]] == [h[-1].allocated for h in history]
    assert figures(process, PEAKS[:1]) == figures(job.process(), PEAKS[:1])
    assert not says(process, "leaves entries out")


def test_a_snapshot_takes_the_rank_that_failed_and_says_so(job):
    for rank in range(2):
        arguments = [f"hold={9 - rank}", "1:hold=999999"]
        job.run(sys.executable, ALLOCATE, *arguments, RANK=rank, WORLD_SIZE=2, CUTRACE_JOB="two")
    file = job.folder / "out.pickle"
    assert "this is rank 1 of 2, the first to fail" in cutrace("export", job.out, "-o", file).stderr
    assert (report(file)["rank"], figures(report(file), ["live_bytes"])) == (1, [[8 * MIB]])
    assert "had no OOM" in cutrace("export", job.out, "-o", file, "--rank=0", "--to=oom").stderr
    assert figures(report(file), ["live_bytes"]) == [[9 * MIB]]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["--format=csv"], "needs -o FILE"),
        (["-o", "out.bin"], "give --format"),
        (["-o", "out.csv", "--format=prefetto"], "perfetto"),
        (["-o", "out.csv", "--from=soon"], "--from takes"),
        (["-o", "out.csv", "--to=pek"], "peak"),
        (["-o", "out.csv", "--from=2", "--to=1"], "--to is before --from"),
        (["-o", "missing/out.csv"], "No such file"),
        (["-o", "/dev/full", "--format=csv"], "No space left"),
    ],
)
def test_a_mistake_is_named_and_writes_nothing(tmp_path, arguments, cause):
    assert cause in cutrace("export", SNAPSHOT, *arguments, status=2, cwd=tmp_path).stderr
    assert list(tmp_path.iterdir()) == []


def test_the_input_is_never_replaced(tmp_path):
    (tmp_path / "s.pickle").write_bytes(SNAPSHOT.read_bytes())
    cutrace("export", "s.pickle", "-o", "./s.pickle", status=2, cwd=tmp_path)
    assert (tmp_path / "s.pickle").read_bytes() == SNAPSHOT.read_bytes()


def test_a_moment_that_the_ring_has_lost_leaves_the_old_file(tmp_path):
    source, file = unpacked("wrapped", tmp_path), tmp_path / "OUT.CSV"
    file.write_text("old")
    assert "only from" in cutrace("export", source, "-o", file, "--to=1us", status=2).stderr
    assert file.read_text() == "old"


@pytest.mark.parametrize("ending", ["pickle", "csv", "pftrace"])
def test_a_cut_trace_gives_its_intact_part_and_says_so(tmp_path, ending):
    source, file = unpacked("wrapped", tmp_path), tmp_path / f"out.{ending}"
    with source.open("r+b") as cut:
        cut.truncate(source.stat().st_size * 2 // 3)
    said = cutrace("export", source, "-o", file).stderr
    assert "cut short" in said or "damaged" in said
    assert file.stat().st_size > 1000
    if ending == "pickle":
        assert not report(file)["exact"]
        assert figures(report(file), ["live_bytes"]) == figures(report(source), ["live_bytes"])


def rows_of(folder, events):
    (folder / "in.cutrace").write_bytes(forge.trace(events))
    text = cutrace("export", folder / "in.cutrace", "--format=csv", "-o", "-").stdout
    return list(csv.DictReader(text.splitlines()))


def test_every_row_of_the_first_tensor_has_the_other_libraries_bytes(tmp_path):
    """That tensor makes segments of PyTorch's allocation, and of a page that another mapped."""
    create_handle, map_handle, by_pytorch, page = 5, 7, 1, 2 * MIB
    events = [
        forge.event(forge.ALLOC, time=1, address=page, size=page, flags=by_pytorch),
        forge.event(forge.ALLOC, time=2, address=9 * page, size=1000),
        forge.event(create_handle, time=3, address=1, size=page),
        forge.event(map_handle, time=4, address=4 * page, size=page, a=1),
        forge.event(forge.TENSOR, time=5, address=4 * page, size=512, a=512, b=2 * page),
    ]
    rows = [row for row in rows_of(tmp_path, events) if row["time"] == "0.000005"]
    assert [row["kind"] for row in rows] == ["direct", "segment", "page", "tensor"]
    assert {row["other_bytes"] for row in rows} == {"1000"}


def test_failures_of_one_microsecond_come_before_later_rows(tmp_path):
    may_retry = 2
    events = [
        forge.event(forge.FAILURE, forge.v(0, 0), time=1, thread=n, size=n * MIB, flags=may_retry)
        for n in (1, 2)
    ]
    events.append(forge.event(forge.ALLOC, time=2, thread=3, address=MIB, size=8))
    assert [row["thread"] for row in rows_of(tmp_path, events)] == ["1", "2", "3"]


@pytest.mark.parametrize("count", [2, 100])
def test_a_tensor_over_live_ones_frees_them_first(tmp_path, count):
    """No healthy run has this: PyTorch's totals go on counting the tensors that it covers."""
    base, segment = 1 << 40, 256 * MIB
    events = [forge.event(forge.ALLOC, time=1, address=base, size=segment)]
    places = [(base + i * MIB, MIB) for i in range(count)] + [(base, count * MIB + 512)]
    total = 0
    for address, size in places:
        total += size
        events.append(
            forge.event(forge.TENSOR, time=2, address=address, size=size, a=total, b=segment)
        )
    rows = [row for row in rows_of(tmp_path, events) if row["kind"] == "tensor"]
    assert [row["event"] for row in rows] == ["alloc"] * count + ["free"] * count + ["alloc"]
    assert rows[-1]["allocated_bytes"] == str(total)
