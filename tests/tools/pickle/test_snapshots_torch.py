"""Snapshots in both directions, against PyTorch's counters, its own snapshot and its viewer."""

import base64
import json
import pickle
import re

import pytest
from support.harness import cutrace, moment
from support.snapshot_checks import EXPANDABLE, PLAIN, TUNED, assert_snapshot_matches
from support.snapshot_output import GAPS, report, says
from support.workloads import SOURCES


@pytest.fixture(scope="module")
def scenes(run):
    return run("snapshots.py", *PLAIN, *EXPANDABLE, *TUNED, CUSIM_GPUS=2)


def test_every_snapshot_reads_as_pytorch_counted(scenes):
    for point in scenes.points:
        is_exact = assert_snapshot_matches(scenes, point)
        name = point["name"]
        has_old_blocks = re.search("late|wrapped", name) and "expandable" not in name
        assert is_exact or has_old_blocks or "still" in name, name
        assert not says(report(scenes.job.folder / f"{name}.pickle"), GAPS), name


def both_snapshots(scenes, name):
    """cutrace's from the trace, and PyTorch's own, of one scene."""
    point, file = scenes.point(name), scenes.job.folder / "exported.pkl"
    first = scenes.process["start_monotonic_ns"]
    start, end = (moment(scenes.process, max(point[key], first)) for key in ("start", "time"))
    cutrace("export", scenes.job.out, "-o", file, "--from", start, "--to", end)
    return (pickle.loads(p.read_bytes()) for p in (file, scenes.job.folder / f"{name}.pickle"))


def lines(item):
    return [f["line"] for f in item["frames"] if f["filename"].endswith("snapshots.py")]


def layout(snapshot):
    return sorted(
        (
            *(s[key] for key in ("device", "address", "total_size", "allocated_size")),
            *(s[key] for key in ("active_size", "stream", "segment_type", "is_expandable")),
            [(b["address"], b["size"], b["state"], lines(b)) for b in s["blocks"]],
        )
        for s in snapshot["segments"]
    )


def story(history):
    told = ("alloc", "free_requested", "segment_alloc", "segment_free", "oom")
    return [
        (e["action"], e.get("addr"), e.get("device_free"), e["action"] == "alloc" and lines(e))
        for e in history
        if e["action"] in told
    ]


@pytest.mark.parametrize("name", ["whole-0", "expandable-whole-0", "fragmented", "two_devices"])
def test_an_export_is_the_snapshot_that_pytorch_took(scenes, name):
    ours, theirs = both_snapshots(scenes, name)
    assert layout(ours) == layout(theirs)
    for own, their in zip(ours["device_traces"], theirs["device_traces"], strict=True):
        assert story(own) == story(their)


@pytest.mark.parametrize("name", ["late-0", "expandable-whole-0", "fragmented"])
def test_pytorchs_viewer_reads_an_export(scenes, name):
    from torch.cuda import _memory_viz as viewer

    ours, theirs = both_snapshots(scenes, name)
    counted = scenes.point(name)["devices"][0]
    summary = viewer.segsum(ours)
    assert f"total_reserved: {viewer.Bytes(counted['reserved'])}\n" in summary
    assert f"total_allocated: {viewer.Bytes(counted['allocated'])}\n" in summary
    for word in ("cudaMalloc(", "cudaFree(", "\ndel ", "raise OutOfMemoryError"):
        assert viewer.trace(ours).count(word) == viewer.trace(theirs).count(word)
    for draw in (viewer.memory, viewer.segments):
        rows = draw(ours, format_flamegraph=str).splitlines()
        live = [row for row in rows if ";active_allocated;" in row]
        assert sum(int(row.rpartition(" ")[2]) for row in live) == counted["allocated"]
        assert all("snapshots.py:" in row for row in live)
    for plot in (viewer.trace_plot, viewer.segment_plot):
        (encoded,) = re.findall(r'"base64": ("[^"]*")', plot(ours))
        assert layout(pickle.loads(base64.b64decode(json.loads(encoded)))) == layout(ours)


RECORDINGS = ("python", "all", "python-anomaly", "all-anomaly")


@pytest.mark.parametrize("name", RECORDINGS)
def test_training_has_its_steps_gradients_and_lines(run, name):
    training = run("training_snapshots.py", *RECORDINGS)
    point = training.point(name)
    (device,) = report(training.job.folder / f"{name}.pickle", "--at", "end")["devices"]
    steps, uses = device["inferred_steps"], device["live_uses"]
    assert (steps["kind"], steps["count"]) == ("training", point["steps"])
    assert uses["weights"] == uses["gradients"] == uses["optimizer_state"] / 2 == point["gradients"]
    source = (SOURCES / "training_snapshots.py").read_text().splitlines()
    lines = {
        source[site["user_frame"]["line"] - 1].strip()
        for site in device["live_sites"]
        if site["user_frame"]
    }
    assert ("x = layer(x).relu()" if "anomaly" in name else "loss.backward()") in lines
