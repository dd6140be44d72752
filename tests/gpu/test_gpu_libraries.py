"""NCCL, CuPy and JAX take memory from the driver by routes of their own."""

import sys
from pathlib import Path

import pytest
from support.harness import recorder_lines
from support.workloads import lines_in, total

SOURCES = Path(__file__).with_name("programs")


@pytest.fixture
def play(runner):
    def play_both_ways(program, **variables):
        command = (sys.executable, "-B", SOURCES / program)
        traced = runner.command(*command, **variables)
        assert traced.results() == runner.command(*command, traced=False, **variables).results()
        return traced

    return play_both_ways


@pytest.fixture
def real_driver(rehearsal):
    if rehearsal:
        pytest.skip("CuPy and JAX link NVIDIA's static runtime, which needs NVIDIA's driver")


def growth(traced, field):
    """What the trace says was taken between two points, and what cuMemGetInfo says."""
    before, after = traced.point("before"), traced.point("after")
    recorded = traced.device_at(after)[field] - traced.device_at(before)[field]
    return recorded, before["free"] - after["free"]


def test_nccl_is_outside_pytorchs_allocator(play):
    traced = play("with_nccl.py", NCCL_SOCKET_IFNAME="lo")
    after = traced.point("after")
    device = traced.device_at(after)
    recorded, taken = growth(traced, "other_bytes")
    assert traced.process["exact"] and recorder_lines(traced.stderr) == []
    assert after["result"] == [1.0] * 4 or traced.process["simulated"]
    assert device["reserved_bytes"] == after["reserved"]
    assert 0 < recorded <= taken  # the rest is its kernels
    assert "nccl" in str(device["other_sites"][0]["stack"][:4]).lower()


def test_cupy(play, need, real_driver):
    need("cupy")
    traced = play("with_cupy.py")
    before, after, failed = traced.points
    recorded, taken = growth(traced, "live_bytes")
    assert after["bytes"] == after["pool"] - before["pool"] == recorded <= taken
    largest = traced.device_at(after)["live_sites"][0]
    assert lines_in(largest, "with_cupy.py") == [after["line"] - 1]
    oom = traced.process["oom"]
    assert (traced.process["oom_count"], traced.process["recovered_failures"]) == (1, 1)
    assert oom["requested_bytes"] == failed["requested"]
    assert lines_in(oom, "with_cupy.py") == [failed["line"] - 2]


@pytest.mark.parametrize("allocator", ["default", "platform"])
def test_jax(play, need, real_driver, allocator):
    need("jax")
    settings = {"XLA_PYTHON_CLIENT_PREALLOCATE": "false", "XLA_PYTHON_CLIENT_ALLOCATOR": allocator}
    traced = play("with_jax.py", **settings)
    if traced.point("before")["platform"] != "gpu":
        pytest.skip("jax is installed without its CUDA plugin")
    after = traced.point("after")
    recorded, taken = growth(traced, "reserved_bytes")
    assert 0 < recorded <= taken
    assert total(traced.device_at(after)["live_sites"]) >= after["bytes"]
    assert traced.point("end")["result"] == 1000


def test_jax_backs_off_in_silence(play, need, real_driver):
    """It asks for three quarters of the card, and then for 90% of that until it fits."""
    need("jax")
    traced = play("with_jax.py")
    if traced.point("before")["platform"] != "gpu":
        pytest.skip("jax is installed without its CUDA plugin")
    device = traced.process["devices"][0]
    fitted_at_once = device["peak_reserved_bytes"] >= 0.74 * device["capacity_bytes"]
    assert traced.process["recovered_failures"] == (0 if fitted_at_once else 1)
    assert recorder_lines(traced.stderr) == [] and traced.process["oom"] is None
