"""The table of events as DuckDB reads it, against the device's ledger and plain arithmetic."""

import csv
import gzip
import sys

import pytest
from support.harness import ALLOCATE, BUILD, MIB, PROGRAMS, ROOT, cutrace, moment
from support.labelled import HIDDEN, LOGITS, LOSS, OUTPUTS, failed_step
from support.sim_ledger import printed_ledgers, without_ledgers
from support.snapshot_output import entry, frames, save, segment
from tools.export.consumers import csv_table, export

FAILING_FREES = ",".join(f"cuMem{name}:{n}:999" for name in ("Free", "Release") for n in (1, 5))


@pytest.mark.parametrize(("seed", "capacity"), [(7, "80G"), (11, "120M")])
def test_the_changes_add_up_to_the_ledger(job, seed, capacity):
    """Every kind of memory call, with frees that are refused and, on the small card, failures."""
    settings = {"CUSIM_GPUS": 3, "CUSIM_CAPACITY": capacity, "CUSIM_CONTEXT": 0}
    ran = job.run(PROGRAMS / "sequence", "linked", seed, 1000, CUSIM_FAIL=FAILING_FREES, **settings)
    sql, process = csv_table(job.out, job.folder), job.process()
    for time, ledger in printed_ledgers(ran.stdout)[::25]:
        query = "select device, sum(change_bytes) from events where time <= ? group by device"
        held = dict(sql(query, float(moment(process, time))))
        assert [held.get(gpu, 0) for gpu in range(3)] == [t.allocated for t in ledger]
        assert held.get(126, 0) == sum(t.managed for t in ledger)
    calls = [call.split() for call in without_ledgers(ran.stdout)]
    failures = sum(call[2] == "2" and call[1] != "read_last_error" for call in calls)
    assert sql("select count(*) from events where event = 'oom'") == [(failures,)]
    assert sql("select block from events group by block having sum(change_bytes) < 0") == []


def test_ranks_share_one_table(job):
    for rank in range(3):
        arguments = [f"hold={rank + 1}", "churn=2", "2:elsewhere=999999"]
        job.run(sys.executable, ALLOCATE, *arguments, RANK=rank, WORLD_SIZE=3, CUTRACE_JOB="three")
    sql = csv_table(job.out, job.folder)
    assert sql(
        "select rank, count(*), sum(change_bytes), max(allocated_bytes) from events"
        " where event != 'oom' group by rank order by rank"
    ) == [(rank, 5, (rank + 1) * MIB, (rank + 2) * MIB) for rank in range(3)]
    ((rank, size, site),) = sql("select rank, bytes, site from events where event = 'oom'")
    assert (rank, size) == (2, 999999 * MIB)
    assert site.startswith("allocate.py:")
    types = dict(sql("select column_name, column_type from (describe events)"))
    assert (types["time"], types["address"], types["change_bytes"]) == ("DOUBLE", *["BIGINT"] * 2)
    assert csv_table(job.out, job.folder, "--rank=1")("select distinct rank from events") == [(1,)]


def test_a_wrapped_ring_starts_with_what_was_held(job):
    path = job.folder / "wrapped.cutrace"
    packed = ROOT / "tests/fixtures/format-1/wrapped.cutrace.gz"
    path.write_bytes(gzip.decompress(packed.read_bytes()))
    sql = csv_table(path, job.folder)
    assert sql("select event, time > 0 from events limit 1") == [("held", True)]
    assert sql(
        "select count(*) from (select event, allocated_bytes,"
        " sum(change_bytes) over (partition by device order by rowid) as running from events)"
        " where event != 'held' and running != allocated_bytes"
    ) == [(0,)]


def test_a_folded_ring_adds_up_by_site_and_makes_no_snapshot(job):
    """The totals in the rows are those that the program reported."""
    job.run(BUILD / "bench/synthetic", 110000, 20000, 50, 1, CUTRACE_SIZE="1M")
    process = job.process()
    if process["events_lost"]:
        pytest.skip("the machine starved the recorder, which dropped events")
    sql = csv_table(job.out, job.folder)
    assert sql("select sum(change_bytes) from events where kind = 'tensor'") == sql(
        "select allocated_bytes from events where event = 'oom'"
    )
    by_site = "select sum(change_bytes) as held from events where kind = 'tensor' group by stack"
    assert sql(f"select count(*) from ({by_site}) where held < 0") == [(0,)]
    refused = cutrace("export", job.out, "-o", job.folder / "out.pickle", status=2)
    assert "larger CUTRACE_SIZE" in refused.stderr
    assert not (job.folder / "out.pickle").exists()


def test_a_window_holds_what_came_before_it(tmp_path):
    history = [entry("alloc", 2 * i, 2, time_us=10**6 * i + 5) for i in range(5)]
    path = save(tmp_path / "s.pickle", [segment(2, 2, 2, 2, 2)], history)
    sql = csv_table(path, tmp_path, "--from", "1.5", "--to", "3500ms")
    assert sql("select time, event, allocated_bytes from events where kind = 'tensor'") == [
        (1.5, "held", 4 * MIB),
        (1.5, "held", 4 * MIB),
        (2.000001, "alloc", 6 * MIB),
        (3.000001, "alloc", 8 * MIB),
    ]


def test_names_stay_text_in_a_spreadsheet(tmp_path):
    names = ["=1+1", "+1", "-1", "@SUM(A1)", "  =1", "\t=1", "\r=1", 'a",=1', "b\n=1", "\udc80"]
    history = [entry("alloc", 2 * i, 2, frames=frames(f"{n}.py")) for i, n in enumerate(names)]
    path = save(tmp_path / "s.pickle", [segment(*[2] * len(names))], history)
    with export(path, tmp_path / "events.csv").open(newline="") as file:
        cells = [row["site"] for row in csv.DictReader(file) if row["kind"] == "tensor"]
    spelled = [r"\x09=1", r"\x0d=1", 'a",=1', r"b\x0a=1", r"\xed\xb2\x80"]
    assert cells == [f"{name}.py:1 step" for name in [f"'{n}" for n in names[:5]] + spelled]
    read = csv_table(path, tmp_path)("select site from events where kind = 'tensor'")
    assert read == [(cell,) for cell in cells]


def test_live_bytes_sum_by_holder_and_shape(tmp_path):
    sql = csv_table(failed_step().save(tmp_path), tmp_path, "--to=oom")
    query = "select holder, shape, sum(change_bytes) from events where kind = 'tensor' group by all"
    assert {row[:2]: row[2] for row in sql(query)} == {
        (OUTPUTS, HIDDEN): MIB,
        (LOSS, None): MIB,
        ("no holder found", LOGITS): MIB,
        (None, HIDDEN): MIB,
        (None, LOGITS): 0,
    }
