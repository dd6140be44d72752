"""An nvcc program, against cudaMemGetInfo. With the static runtime only driver hooks see it."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest
from support.harness import GIB, MIB, recorder_lines
from support.workloads import total

SOURCE = Path(__file__).with_name("programs") / "runtime.cu"
OUT_OF_MEMORY = 2
PAGE = 2 * MIB


@pytest.fixture(scope="module", params=["static", "shared"])
def play(request, runner, rehearsal, tmp_path_factory):
    toolkit = Path(os.environ.get("CUDA_HOME", "/usr/local/cuda"))
    nvcc = shutil.which("nvcc") or shutil.which(toolkit / "bin/nvcc")
    if not nvcc:
        pytest.skip("nvcc is not installed")
    program = tmp_path_factory.mktemp("nvcc") / "runtime"
    libraries = Path(nvcc).resolve().parent.parent / "lib64"
    options = [] if rehearsal else ["-arch=native", f"-Xlinker=-rpath={libraries}"]
    subprocess.run([nvcc, f"-cudart={request.param}", *options, "-o", program, SOURCE], check=True)
    if rehearsal and request.param == "static":
        pytest.skip("it compiles, but NVIDIA's static runtime needs NVIDIA's driver")

    def play_both_ways(scene):
        traced = runner.command(program, scene)
        assert traced.results() == runner.command(program, scene, traced=False).results() != []
        return traced

    return play_both_ways


def test_each_call_is_counted_once_and_matches_the_device(play):
    traced = play("calls")
    start = traced.point("start")
    assert traced.process["exact"] and recorder_lines(traced.stderr) == []
    for point in traced.points:
        device = traced.device_at(point)
        assert device["live_bytes"] == total(device["live_sites"]) == point["held"], point["name"]
        # The driver rounds to pages, and takes one or two for its own tables.
        taken = start["free"] - point["free"]
        assert abs(taken - device["reserved_bytes"]) <= 3 * PAGE, point["name"]


def test_runtime_calls_reach_the_driver_hooks(play):
    """Only a driver hook has the runtime's own frames in its stack."""
    traced = play("calls")
    for name in ("malloc", "pitch", "async", "pool"):
        (site,) = traced.device_at(traced.point(name))["live_sites"]
        assert "_calls" not in (site["stack"][0]["function"] or ""), name
        assert any("_calls" in (frame["function"] or "") for frame in site["stack"]), name


def test_the_page_size_is_the_simulated_devices(play):
    assert play("calls").point("released but mapped")["result"] == PAGE


def test_a_reset_frees_what_the_context_held(play):
    traced = play("reset")
    assert [traced.device_at(point)["live_bytes"] for point in traced.points] == [64 * MIB, PAGE]


def test_a_capture_survives_the_recorders_queries(play, rehearsal):
    traced = play("capture")
    assert traced.point("refused")["result"] == OUT_OF_MEMORY
    assert traced.process["oom"]["requested_bytes"] == 16 * GIB
    assert rehearsal or traced.point("launched")["result"] == 7


def test_an_oom(play, rehearsal):
    traced = play("hoard")
    point, oom = traced.point("oom"), traced.process["oom"]
    assert rehearsal or traced.point("computed")["result"] == 42
    assert point["result"] == traced.point("last error")["result"] == OUT_OF_MEMORY
    assert "allocation failed" in recorder_lines(traced.stderr)[0]
    assert (oom["requested_bytes"], oom["free_bytes"]) == (512 * MIB, point["free"])
    assert oom["allocated_bytes"] == total(oom["sites"]) == point["held"]
    assert oom["user_frame"]["function"] == "hoard"


def test_no_room_for_a_context(play, ballast):
    with ballast.leaving(16 * MIB):
        traced = play("context")
    assert traced.point("context")["result"] == OUT_OF_MEMORY
    assert recorder_lines(traced.stderr) and traced.process["oom_count"] == 1
    assert traced.process["oom"]["user_frame"]["function"] == "context"


def test_an_oom_at_a_kernel_launch(play, ballast, rehearsal):
    with ballast.leaving(GIB):
        traced = play("launch")
    assert traced.device_at(traced.point("launch"))["live_bytes"] == PAGE
    if rehearsal:
        pytest.skip("the simulated device gives kernels no stack")
    assert traced.point("launch")["result"] == OUT_OF_MEMORY
    oom = traced.process["oom"]
    assert (traced.process["oom_count"], oom["attempt"]) == (1, "launch")
    assert "launch" in [frame["function"] for frame in oom["stack"]]
