"""backend:cudaMallocAsync has no tensor layer: its tensors are blocks of the driver's pool."""

from support.harness import MIB, recorder_lines
from support.workloads import total

CUBLAS_HANDLE = 8 * MIB


def test_totals_equal_the_pools(run):
    traced = run("allocator.py", "shuffle:0:12", "train:2", allocator="backend:cudaMallocAsync")
    assert traced.process["layers"] == ["driver", "native", "python"]
    assert traced.process["exact"] and recorder_lines(traced.stderr) == []
    assert len(traced.points) == 20
    for point in traced.points:
        device = traced.device_at(point)
        libraries = total(site for site in device["live_sites"] if site["library"])
        assert device["live_bytes"] - libraries == point["allocated"]
        assert device["reserved_bytes"] - libraries == point["reserved"]
        assert device["stranded_bytes"] is None
    assert libraries >= CUBLAS_HANDLE
