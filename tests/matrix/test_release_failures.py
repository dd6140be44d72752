"""A failure that PyTorch gets past prints nothing, and a final one prints once."""

import pytest
from matrix.release import assert_quiet, assert_reported_once
from support.harness import MIB


def assert_totals(oom, point):
    assert oom["allocated_bytes"] == point["allocated"]
    assert oom["reserved_bytes"] == point["reserved"]


def test_a_retry_is_quiet(run):
    traced = run("failures.py", "retry")
    assert traced.point("point")["retries"] == traced.process["recovered_failures"] == 1
    assert_quiet(traced)


def test_a_smaller_convolution_workspace_is_quiet(run):
    traced = run("failures.py", "convolve")
    assert traced.point("point")["ooms"] == 1
    assert_quiet(traced)


@pytest.mark.parametrize("allocator", [None, "expandable_segments:True"])
def test_an_oom_prints_once(run, usage_hook, allocator):
    traced = run("failures.py", "retry_then_overflow", allocator, status=1)
    assert "CUDA out of memory" in traced.stderr
    oom = assert_reported_once(traced)
    assert oom["requested_bytes"] == 700 * MIB
    assert_totals(oom, traced.point("failed"))


def test_an_oom_of_the_async_backend(run):
    traced = run("failures.py", "overflow", "backend:cudaMallocAsync", status=1)
    assert assert_reported_once(traced)["requested_bytes"] == 700 * MIB


def test_a_passing_failure_of_the_async_backend(run):
    """Whether the backend tries again depends on the release."""
    failing = {"CUSIM_FAIL": "cuMemAllocAsync:1", "status": None}
    traced = run("failures.py", "take_one", "backend:cudaMallocAsync", **failing)
    if "OutOfMemoryError" in traced.stderr:
        assert assert_reported_once(traced)["requested_bytes"] == 5 * MIB
    else:
        assert traced.process["recovered_failures"] == 1
        assert_quiet(traced)


def test_an_oom_without_the_cache(run):
    traced = run("failures.py", "overflow_uncached", status=1, PYTORCH_NO_CUDA_MEMORY_CACHING=1)
    assert assert_reported_once(traced)["requested_bytes"] == 2000 * MIB


def test_an_oom_at_the_memory_fraction(run, release):
    release.need("OOM hook")
    traced = run("failures.py", "exceed_fraction", status=1)
    oom = assert_reported_once(traced)
    assert oom["free_bytes"] > oom["requested_bytes"] == 260 * MIB
    assert_totals(oom, traced.point("failed"))
