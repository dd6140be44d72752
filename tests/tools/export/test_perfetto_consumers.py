"""The Perfetto trace, as Perfetto's own trace processor reads it."""

import gzip
import json
import shutil
import sys
import time

from support.harness import ALLOCATE, MIB, PROGRAMS, ROOT
from support.labelled import FAILED_REQUEST, FAILED_STEP, failed_step
from support.snapshot_output import FIXTURES
from tools.export.consumers import export, perfetto_rows

COUNTS = (
    "select p.name as process, t.name as track, ts, cast(value as int) as value from counter c"
    " join process_counter_track t on c.track_id = t.id join process p using (upid) order by c.id"
)
SLICES = (
    "select p.name as process, t.name as track, s.name, depth, ts, dur,"
    " extract_arg(s.arg_set_id, 'debug.bytes') as bytes from slice s"
    " join process_track t on s.track_id = t.id join process p using (upid) order by s.id"
)


def values(counts, process, track):
    return [value for name, own, _, value in counts if name.startswith(process) and own == track]


def test_ranks_with_their_steps_ranges_and_failures(job):
    ranks = {"WORLD_SIZE": 2, "CUTRACE_JOB": "two"}
    start = time.time_ns()
    job.run(PROGRAMS / "marks", RANK=0, **ranks)
    job.run(sys.executable, ALLOCATE, "hold=3", "churn=2", RANK=1, **ranks)
    end = time.time_ns()
    file = export(job.out, job.folder / "job.pftrace")
    counts, slices = perfetto_rows(file, counts=COUNTS, slices=SLICES).values()

    assert values(counts, "rank 0", "GPU 0 allocated") == [n * MIB for n in (10, 12, 10, 13, 10)]
    assert values(counts, "rank 1", "GPU 0 reserved") == [n * MIB for n in (3, 4, 3, 4, 3)]
    assert all(start < ts < end and name.endswith(", simulated") for name, _, ts, _ in counts)

    def named(track, process="rank 0"):
        return [row[2:] for row in slices if row[0].startswith(process) and row[1] == track]

    assert [row[0] for row in named("steps")] == ["step 1", "step 2", "step 3"]
    inner = [("forward", 1), (r"\x1b[2Jupdate", 1)]
    assert [row[:2] for row in named("ranges 1")] == [("train", 0), *inner, *inner]
    assert all(row[5] >= 0 for row in slices)
    marks = {name: (ts, size) for name, _, ts, _, size in named("GPU 0 peak and OOMs")}
    assert (marks["peak"][1], marks["OOM"][1]) == (13 * MIB, 1 << 50)
    _, _, began, lasted, _ = named("ranges 1")[3]
    assert began <= marks["OOM"][0] <= began + lasted
    blocks = named("GPU 0 allocations", "rank 1")
    assert [row[4] for row in blocks] == [3 * MIB, MIB, MIB]
    assert all(row[0].startswith("allocate.py:") for row in blocks)


def test_tensors_reach_pytorchs_own_counters(tmp_path):
    """Snapshots have no pid, so these also show that processes with equal ones stay apart."""
    names = ["2.16-graph", "2.1-two_devices", "2.16-expandable-brief"]
    for rank, name in enumerate(names):
        shutil.copy(FIXTURES / f"{name}.pickle", tmp_path / f"rank{rank}.pickle")
    counts = perfetto_rows(export(tmp_path, tmp_path / "job.pftrace"), counts=COUNTS)["counts"]
    counters = json.loads((FIXTURES / "counters.json").read_text())
    for rank, name in enumerate(names):
        for gpu, counted in enumerate(counters[name][: 1 + ("two" in name)]):
            for total in ("allocated", "reserved"):
                shown = values(counts, f"rank {rank}", f"GPU {gpu} {total}")
                assert shown[-1] == counted[total]
                assert "brief" in name or max(shown) == counted[f"peak_{total}"]


def test_the_counters_cover_what_the_ring_has_lost(tmp_path):
    folder = ROOT / "tests/fixtures/format-1"
    path = tmp_path / "wrapped.cutrace"
    path.write_bytes(gzip.decompress((folder / "wrapped.cutrace.gz").read_bytes()))
    saw = json.loads((folder / "wrapped.json").read_text())
    rows = perfetto_rows(
        export(path, tmp_path / "wrapped.pftrace"),
        counted="select min(ts) as first, cast(max(value) as int) as most from counter",
        blocks="select min(ts) as first from slice where name not in ('peak', 'OOM')",
    )
    ((first_count, most),), ((first_block,),) = rows.values()
    assert first_count < first_block
    assert most == max(point["allocated"] for point in saw["points"])


def test_facts_are_arguments_of_allocations_failures_and_older_blocks(tmp_path):
    """The window starts after the first two tensors, of which one is gone."""
    file = export(failed_step().save(tmp_path), tmp_path / "out.pftrace", "--from=4500us")
    names = "shape", "dtype", "module", "holder"
    columns = (f"ifnull(extract_arg(s.arg_set_id, 'debug.{name}'), '') as {name}" for name in names)
    query = (
        f"select t.name as track, {', '.join(columns)} from slice s"
        " join track t on s.track_id = t.id where s.name != 'peak' order by ts"
    )
    rows = perfetto_rows(file, facts=query)["facts"]
    assert rows == [
        ("GPU 0 older blocks", *FAILED_STEP[1]),
        *(("GPU 0 allocations", *facts) for facts in FAILED_STEP[2:5]),
        ("GPU 0 peak and OOMs", *FAILED_REQUEST),
        ("GPU 0 allocations", *FAILED_STEP[5]),
    ]
