"""Traces of each released format stay readable. Beside each is what its program saw at the time."""

import gzip
import json
import re
from collections import Counter
from types import SimpleNamespace

import pytest
import zstandard
from support.bundling import traces_in
from support.format_reader import BATCH, RING, Trace
from support.format_totals import State, assert_agrees_with_report, replay
from support.harness import MIB, ROOT, cutrace, moment

FIXTURES = ROOT / "tests/fixtures"
KILLED = ("killed", "killed-tail")
TORCH, DRIVER = ("torch-oom", "torch-pages"), (*KILLED, "wrapped")
SCRIPTS = dict.fromkeys(TORCH, "torch_oom.py") | dict.fromkeys(DRIVER, "driver_job.py")


def of_each_format(names):
    """Format 1 has two variants. Only its "killed-tail" has a tail, in place of a mapped queue."""
    cases = [(1, name) for name in names] + [(2, name) for name in names if name != "killed-tail"]
    return pytest.mark.parametrize(("version", "name"), cases)


every_fixture = of_each_format(SCRIPTS)


@pytest.fixture
def old(job, version, name):
    folder = FIXTURES / f"format-{version}"
    data = gzip.decompress((folder / f"{name}.cutrace.gz").read_bytes())
    job.out.mkdir()
    (job.out / f"{name}.cutrace").write_bytes(data)
    saw = json.loads((folder / f"{name}.json").read_text())
    process = job.process("--at", "end")
    return SimpleNamespace(trace=Trace(data), process=process, points=saw.get("points"), saw=saw)


def line_in(script, stack):
    """The outermost, since a script's helper serves many of its lines."""
    return [frame["line"] for frame in stack if frame["file"] == f"/opt/job/{script}"][-1]


def by_line(script, sites):
    lines = Counter()
    for site in sites:
        lines[str(line_in(script, site["stack"]))] += site["bytes"]
    return dict(lines)


def point_named(old, name):
    return next(point for point in old.points if point["name"] == name)


@every_fixture
def test_it_opens_whole(job, old, version, name):
    process = old.process
    assert (process["exact"], process["events_lost"]) == (True, 0)
    simulated, *others = process["notes"]
    assert "simulated device" in simulated
    assert ["last 50 ms" in note for note in others] == [True] * (name in KILLED)
    assert old.trace.version == version
    assert bool(old.trace.identity.queue_size) == (version == 1 and name != "killed-tail")
    assert (process["host"], process["job"]) == ("node0", name)
    assert process["software"]["script"] == SCRIPTS[name]
    assert process["ended"] in (("killed", "unknown") if name in KILLED else ("exit",))
    assert (process["detailed_from"] > 0) == (name == "wrapped")
    assert bool(old.trace.tail()) == (name in KILLED)
    for command in "report", "timeline":
        result = cutrace(command, job.out)
        assert result.stdout and not result.stderr


@every_fixture
def test_the_totals_at_each_point(job, old, name):
    moments = {moment(old.process, point["time"]): point for point in old.points}
    kept = {at: point for at, point in moments.items() if float(at) >= old.process["detailed_from"]}
    assert len(kept) >= 2 and (len(kept) < len(moments)) == (name == "wrapped")
    for at, point in kept.items():
        process = job.process("--at", min(float(at), old.process["duration"]))
        (device,) = process["devices"]
        assert device["live_bytes"] == point["allocated"]
        assert device["reserved_bytes"] == point["reserved"]
        assert "stranded" not in point or device["stranded_bytes"] == point["stranded"]
        assert (process["pinned_host"] or {}).get("live_bytes", 0) == point.get("pinned", 0)


@every_fixture
def test_the_failure(job, old, name):
    oom, failed, point = old.process["oom"], old.saw["failed"], point_named(old, "oom")
    assert (old.process["oom_count"], oom["requested_bytes"]) == (1, failed["bytes"])
    assert line_in(SCRIPTS[name], oom["stack"]) == failed["line"]
    assert oom["allocated_bytes"] == point["allocated"]
    assert oom["reserved_bytes"] == point["reserved"]
    assert oom["capacity_bytes"] == 1500 * MIB
    assert f"{SCRIPTS[name]}:{failed['line']}" in job.text()


@every_fixture
def test_the_timeline(job, old):
    rows = [row for row in job.timeline() if row["device"] == 0]
    peak = max(point.get("peak_allocated", point["allocated"]) for point in old.points)
    marks = {row["mark"]: row["allocated_bytes"] for row in rows if row["mark"]}
    assert marks == {"peak": peak, "oom": point_named(old, "oom")["allocated"]}
    assert old.process["devices"][0]["peak_allocated_bytes"] == peak
    assert max(row["allocated_bytes"] for row in rows) == peak
    for point in old.points:
        at = float(moment(old.process, point["time"]))
        if at >= old.process["detailed_from"]:
            before = [row for row in rows if row["time"] <= at][-1]
            assert before["allocated_bytes"] == point["allocated"]


@pytest.mark.parametrize(("version", "name"), [(2, "torch-facts")])
def test_frozen_shapes_modules_and_holders(old):
    oom, saw = old.process["oom"], old.saw
    assert oom["shape"]["text"] == f"bfloat16[{saw['rows']},1024]"
    assert oom["place"] == f"in layer {saw['layer'] + 1} of 4 (layers.{saw['layer']})"
    assert oom["uses"]["weights"] == saw["weights"]
    kept = oom["holders"][0]
    assert (kept["holder"]["path"], kept["holder"]["owner"]) == ("self.outputs[*]", "Net")
    assert kept["holder"]["length"] == len(saw["kept"])
    assert kept["shape"]["least"] == [min(saw["kept"]), 1024]
    assert " into self.outputs, " in oom["causes"][0]["try"][0]
    assert_agrees_with_report(replay(old.trace, None), old.process)


@of_each_format(TORCH)
def test_pytorchs_sites(old):
    sites, gradient = old.process["oom"]["sites"], old.saw["gradient"]
    kept = {(str(site["user_frame"]["line"]), site["largest_bytes"]) for site in sites}
    assert kept >= old.saw["live"].items()
    (site,) = (site for site in sites if site["node"] and site["bytes"] == gradient["bytes"])
    assert (site["user_frame"]["line"], site["node"]) == (gradient["line"], "MmBackward0")
    assert old.process["oom"]["operator"] == "aten::exp"
    assert old.process["devices"][0]["peak_reserved_bytes"] == old.points[-1]["peak_reserved"]
    assert old.saw["torch"].startswith(old.process["software"]["packages"]["torch"])


@of_each_format(DRIVER)
def test_lines_marks_and_pinned_memory(old, name):
    process, saw = old.process, old.saw
    assert by_line(SCRIPTS[name], process["devices"][0]["live_sites"]) == saw["live"]
    assert by_line(SCRIPTS[name], process["pinned_host"]["live_sites"]) == saw["pinned"]
    assert process["steps"] == process["devices"][0]["step"] == saw["steps"]
    ranges = {r["name"]: (r["times"], r["peak_allocated_bytes"]) for r in process["ranges"]}
    assert ranges["warm up"] == (1, point_named(old, "peak")["allocated"])
    assert ranges["train"] == (1, old.points[-1]["allocated"])
    assert process["devices"][0]["ranges"] == ("train" if name in KILLED else None)


@every_fixture
def test_the_second_reader_agrees(old, name):
    for start in [None] * (name != "wrapped") + old.trace.checkpoints:
        assert_agrees_with_report(replay(old.trace, start), old.process)


@pytest.mark.parametrize("version", [1, 2])
def test_the_second_reader_accounts_for_every_byte(version):
    """It asserts that nothing is left over. Past the ring, only a tail or a queue may follow."""
    folder = FIXTURES / f"format-{version}"
    files = [gzip.decompress(path.read_bytes()) for path in folder.glob("*.cutrace.gz")]
    for trace in map(Trace, files + traces_in(folder / "bundle.zip")):
        assert trace.version == version
        chunks = list(trace.scan())
        for chunk in trace.chunks:
            trace.read(chunk)
        trace.tail()
        if len(chunks) == len(trace.chunks) and (not chunks or chunks[0].sequence == 1):
            end = RING
            for chunk in chunks:
                assert chunk.offset == end + 64
                end = chunk.offset + chunk.size
            assert end == len(trace.data) or not trace.summary or not trace.summary.exited


def test_frozen_labels(job):
    """The job of test_labels.c, killed in its second step.
    A block's size tells its shape, and a request with a layer has failed."""
    data = gzip.decompress((FIXTURES / "format-2/labels.cutrace.gz").read_bytes())
    job.out.mkdir()
    (job.out / "labels.cutrace").write_bytes(data)
    trace, process = Trace(data), job.process("--blocks", "--at", "end")

    def label_of(size):
        length, width = divmod(size // 512, 130)
        return {"shape": [2, length, width], "module": f"layers.*.part{width % 7}"}

    (segment,) = process["devices"][0]["segments"]
    blocks = [block for block in segment["blocks"] if block["state"] == "allocated"]
    assert len(blocks) == 1500 and process["oom"]["label"] == {"layer": 14}
    assert all(block["label"] == label_of(block["bytes"]) for block in blocks)

    state = replay(trace, trace.checkpoints[-1])
    assert trace.read(trace.checkpoints[-1]).tables[0] and trace.tail()
    assert [state.labels[block.label] for block in state.tensors.values()] == [
        block["label"] for block in blocks
    ]


@of_each_format(TORCH)
def test_the_second_reader_passes_through_each_row_of_the_timeline(job, old):
    state, seen = State(), set()
    for chunk in old.trace.chunks:
        for event in old.trace.read(chunk) if chunk.type == BATCH else []:
            state.apply(event)
            seen.add((event.time / 10**6, *state.totals(0)))
    rows = {(row["time"], row["allocated_bytes"], row["reserved_bytes"]) for row in job.timeline()}
    assert len(rows) > 50 and rows <= seen


@every_fixture
def test_it_names_no_private_folder(old):
    data = old.trace.data
    bodies = (data[chunk.offset : chunk.offset + chunk.size] for chunk in old.trace.scan())
    everything = data + b"".join(map(zstandard.decompress, bodies))
    assert b"/opt/job/" in everything
    assert not re.findall(rb"/(?:root|home|tmp|work|mnt|var)/|\.cache|\.pyenv", everything)
