"""Totals, peaks and the block map equal PyTorch's own, to the byte."""

import pytest
from support.harness import recorder_lines, sample
from support.workloads import (
    SHUFFLES,
    TRAINING,
    assert_exact,
    assert_layout_matches,
    assert_totals_match,
    each_allocator,
    sizes,
)


@each_allocator
def test_training(run, allocator):
    traced = run("allocator.py", TRAINING, "graph", allocator=allocator)
    assert_exact(traced)
    assert recorder_lines(traced.stderr) == []
    assert traced.process["layers"] == ["driver", "tensor", "native", "python"]
    segments = [segment for point in traced.points for segment in point["segments"]]
    assert {segment["expandable"] for segment in segments} == {bool(allocator)}
    assert any(segment["private"] for segment in traced.point("capturing")["segments"])


@each_allocator
def test_training_is_unchanged(run, allocator):
    traced = run("allocator.py", TRAINING, "graph", allocator=allocator)
    untraced = run("allocator.py", TRAINING, "graph", allocator=allocator, traced=False)
    assert traced.results() == untraced.results() != []
    for counter in ("allocated", "reserved"):
        assert [p[counter] for p in traced.points] == [p[counter] for p in untraced.points]


@each_allocator
def test_random_sequences_with_late_events(run, allocator):
    traced = run("allocator.py", *SHUFFLES, "many_streams", "threads", allocator=allocator)
    assert_exact(traced)
    assert any(sizes(point, "pending") for point in traced.points)
    assert any(point.get("left_idle") for point in traced.points)


@each_allocator
def test_a_full_device(run, allocator):
    traced = run("allocator.py", f"pressure:1:{sample(12, 100)}", allocator=allocator)
    assert_exact(traced)
    last = traced.points[-1]
    assert traced.process["oom_count"] == last["ooms"] > 3
    assert traced.process["recovered_failures"] == last["retries"] - last["ooms"] > 0


@pytest.mark.parametrize(
    "allocator",
    [
        "max_split_size_mb:24,roundup_power2_divisions:4,release_lock_on_cudamalloc:True",
        "per_process_memory_fraction:0.9,garbage_collection_threshold:0.01",
    ],
    ids=["splitting", "collecting"],
)
def test_other_settings_and_a_private_pool(run, allocator):
    traced = run("allocator.py", SHUFFLES[0], "memory_pool", "threads", allocator=allocator)
    assert_exact(traced)
    assert any(segment["private"] for segment in traced.point("pool in use")["segments"])


def test_a_free_that_waits_for_the_end_of_a_capture(run):
    traced = run("allocator.py", "streams_in_capture")
    during, after = traced.points
    assert sizes(during, "pending") == [30 << 20]
    assert_totals_match(traced.device_at(during), during)
    assert_totals_match(traced.device_at(after), after)
    assert_layout_matches(traced.device_at(after), after)


def test_beside_the_profiler_and_pytorchs_own_recorder(run):
    traced = run("allocator.py", "profiler", "history")
    untraced = run("allocator.py", "profiler", "history", traced=False)
    assert_exact(traced)
    assert traced.results() == untraced.results()
    assert 3 << 20 in traced.point("profiler")["result"]
    assert ["alloc", 3 << 20] in [event[:2] for event in traced.point("history")["result"]]
