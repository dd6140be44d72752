"""One process on two GPUs."""

from support.workloads import assert_exact, lines_in, source_line


def test_data_parallel(run):
    traced = run("allocator.py", "two_devices", CUSIM_GPUS=2)
    assert_exact(traced)
    assert all(point["peak_allocated"] > 0 for point in traced.points)
    second = traced.process["devices"][1]
    in_backward = [site for site in second["peak_sites"] if site["node"]]
    line = source_line("allocator.py", "output.sum().backward()")
    assert {lines_in(site, "allocator.py")[0] for site in in_backward} == {line}
