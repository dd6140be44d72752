"""A release from before the usage hook gets segments, Python stacks and reports."""

import pytest
from matrix.release import assert_quiet, assert_reported_once, python_stack, site_of_size
from support.harness import MIB
from support.workloads import total


@pytest.fixture(autouse=True)
def old_release(release):
    if release.has("usage hook"):
        pytest.skip("this release has the tensor layer")


def test_segments_equal_reserved_bytes(run):
    traced = run("allocator.py", "train_and_shuffle", CUSIM_CAPACITY="8G")
    assert traced.process["layers"] == ["driver", "native", "python"]
    assert_quiet(traced)
    for point in traced.points:
        device = traced.device_at(point)
        sites = [site for site in device["live_sites"] if not site["library"]]
        assert total(sites) == point["reserved"]
        assert sum(site["blocks"] for site in sites) == len(point["segments"])
        assert device["stranded_bytes"] is None


def test_a_segment_has_the_stack_that_caused_it(run):
    traced = run("sites.py", "step")
    sites = traced.device_at(traced.point("point"))["live_sites"]
    forward = [site for site in sites if not site["node"]]
    assert python_stack(site_of_size(forward, 14 * MIB)) == traced.point("forward")["stack"]
    backward = traced.point("backward")["stack"]
    gradient = site_of_size([site for site in sites if site["node"]], 12 * MIB)
    assert python_stack(gradient)[-len(backward) :] == backward


def test_a_failure_is_reported_once(run):
    traced = run("failures.py", "retry_then_overflow", status=1)
    oom = assert_reported_once(traced)
    assert oom["requested_bytes"] == 700 * MIB
    assert oom["reserved_bytes"] == traced.point("failed")["reserved"]


def test_the_report_says_why_it_shows_no_tensors(run):
    traced = run("failures.py", "retry_then_overflow", status=1)
    (saved,) = traced.job.out.glob("*.txt")
    for report in (traced.job.text(), saved.read_text(), str(traced.process)):
        assert "PyTorch reported no tensors, as happens before release 1.10" in report
