"""What the traces of programs/sleep_mode.py must say, on any device."""

from support.harness import MIB
from support.workloads import sites_through, total

# What the driver may take for itself between two points.
DRIVER_DRIFT = 64 * MIB


def assert_only_mapped_memory_counts(run, points=None):
    assert run.process["exact"], run.process["notes"]
    start = run.point("start")
    context = start["used"] - start["reserved"]
    for point in points or run.points:
        device = run.device_at(point)
        assert device["live_bytes"] == point["allocated"] - point["asleep"], point["name"]
        assert device["reserved_bytes"] == point["reserved"] - point["unmapped"], point["name"]
        assert (device["asleep_bytes"], device["other_bytes"]) == (point["asleep"], 0)
        assert abs(point["used"] - context - device["reserved_bytes"]) <= DRIVER_DRIFT
        in_pool = total(sites_through(device["live_sites"], "sleep_mode.py", point["line"]))
        if point["name"] == "awake":
            assert in_pool == point["allocated"] - point["part"]


def assert_peak_is_true(run):
    (device,) = run.process["devices"]
    part = run.point("start")["part"]
    assert device["peak_allocated_bytes"] == total(device["peak_sites"]) == 13 * part
    assert device["peak_reserved_bytes"] == max(p["reserved"] - p["unmapped"] for p in run.points)
    assert (run.process["oom"], run.process["causes"]) == (None, [])


def assert_failure_is_true(run, cause):
    oom, point = run.process["oom"], run.point("oom")
    assert oom["allocated_bytes"] == point["allocated"] - point["asleep"]
    assert oom["reserved_bytes"] == point["reserved"] - point["unmapped"]
    assert (oom["asleep_bytes"], oom["other_bytes"]) == (point["asleep"], 0)
    assert oom["causes"][0]["id"] == cause
    assert "non-framework" not in [found["id"] for found in oom["causes"]]
    assert ("of tensors is asleep" in run.job.text()) == bool(point["asleep"])
