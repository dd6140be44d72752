"""The trace equals PyTorch's counters and block map, to the byte."""

import pytest
from matrix.release import assert_quiet
from support.harness import MIB
from support.workloads import assert_exact, assert_totals_match, sizes, total

pytestmark = pytest.mark.usefixtures("usage_hook")


@pytest.mark.parametrize("allocator", [None, "expandable_segments:True"])
def test_training_and_random_blocks(run, allocator):
    traced = run("allocator.py", "train_and_shuffle", allocator, CUSIM_CAPACITY="8G")
    assert {segment["expandable"] for segment in traced.points[-1]["segments"]} == {bool(allocator)}
    assert traced.process["layers"] == ["driver", "tensor", "native", "python"]
    assert_quiet(traced)
    assert_exact(traced)


def test_blocks_that_wait_for_other_streams(run, release):
    traced = run("allocator.py", "shuffle_across_streams", CUSIM_EVENT_DELAY=3)
    assert any(sizes(point, "pending") for point in traced.points)
    admits_blindness = any("record_stream" in note for note in traced.process["notes"])
    assert admits_blindness == release.has_static_runtime
    if not release.has_static_runtime:
        assert_exact(traced)
        return
    for point in traced.points:
        device = traced.device_at(point)
        assert_totals_match(device, point)
        assert device["stranded_bytes"] <= point["reserved"] - point["allocated"]


def test_a_captured_graph(run):
    assert_exact(run("allocator.py", "graph"))


def test_async_backend(run):
    backend = "backend:cudaMallocAsync"
    traced = run("allocator.py", "train_and_shuffle", backend, CUSIM_CAPACITY="8G")
    assert_quiet(traced)
    for point in traced.points:
        device = traced.device_at(point)
        handles = total(site for site in device["live_sites"] if "cublas" in str(site["library"]))
        assert device["live_bytes"] - handles == point["allocated"]
        assert device["reserved_bytes"] - handles == point["reserved"]
        assert device["stranded_bytes"] is None


def test_the_profiler_still_sees_blocks(run):
    assert run("allocator.py", "profile").point("profiler")["result"] == 3 * MIB + 512
