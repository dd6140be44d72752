"""An OOM that reaches the job is printed once; one that PyTorch gets past prints nothing."""

import re

import pytest
from support.harness import BUILD, LIBRARY, MIB, PROGRAMS, recorder_lines, sample, without_code
from support.workloads import ALLOCATORS, assert_exact, lines_in, sites_through, total

FORWARDER = BUILD / "routes/other-plain.so"

each_allocator = pytest.mark.parametrize("allocator", ALLOCATORS.values(), ids=ALLOCATORS)


def assert_silent(traced):
    assert recorder_lines(traced.stderr) == []
    assert list(traced.job.out.glob("*.txt")) == []
    assert traced.process["oom"] is None


def reported_oom(traced):
    point, oom = traced.point("oom"), traced.process["oom"]
    lines = recorder_lines(traced.stderr)
    assert 4 <= len(lines) <= 7 and re.search("out of memory|failed", lines[0]), traced.stderr
    assert traced.process["oom_count"] == 1
    assert lines_in(oom, "failures.py")[0] == point["line"]
    (saved,) = traced.job.out.glob("*.txt")
    assert saved.read_text() in without_code(traced.job.text())
    return point, oom


def assert_tensor_oom(traced):
    point, oom = reported_oom(traced)
    assert oom["requested_bytes"] == -(-point["requested"] // 512) * 512
    assert oom["allocated_bytes"] == total(oom["sites"]) == point["allocated"]
    assert oom["reserved_bytes"] == point["reserved"]
    return point, oom


@each_allocator
def test_an_oom(run, allocator):
    traced = run("failures.py", "hoard", allocator=allocator)
    point, oom = assert_tensor_oom(traced)
    assert_exact(traced)
    assert (oom["free_bytes"], oom["capacity_bytes"]) == (point["free"], point["capacity"])
    assert sites_through(oom["sites"], "failures.py", point["held_at"]) == oom["sites"][:1]
    # PyTorch emptied its cache before it gave up.
    assert oom["stranded_bytes"] == point["reserved"] - point["allocated"] > 0


def test_a_size_finder_leaves_little_and_keeps_the_first_and_last(run):
    tries = sample(1000, 10000)
    traced = run("failures.py", f"size_finder:{tries}")
    point, process = traced.point("oom"), traced.process
    assert process["exact"] and process["oom_count"] == point["ooms"] == tries
    assert process["first_oom"]["requested_bytes"] == point["least"] + 512 * (tries - 1)
    assert process["oom"]["requested_bytes"] == point["least"]
    assert process["oom"]["allocated_bytes"] == point["allocated"]
    assert 5 <= len(recorder_lines(traced.stderr)) <= 30
    assert len(traced.job.files()) == 3


def test_an_oom_does_not_spoil_a_capture(run):
    traced = run("failures.py", "in_capture")
    assert_tensor_oom(traced)
    assert traced.results() == run("failures.py", "in_capture", traced=False).results()


def test_empty_segments_that_a_graph_keeps_are_named(run):
    traced = run("failures.py", "beside_an_idle_graph")
    point, _ = reported_oom(traced)
    assert point["kept"] >= point["size"]
    assert f"{point['kept'] / MIB:.2f} MiB is in empty segments" in traced.job.text()


def test_a_memory_fraction(run):
    traced = run("failures.py", "fraction")
    point, oom = assert_tensor_oom(traced)
    assert oom["free_bytes"] == point["free"] > oom["requested_bytes"]
    assert traced.results() == run("failures.py", "fraction", traced=False).results()


@each_allocator
def test_a_retry_after_a_cache_flush_is_silent(run, allocator):
    traced = run("failures.py", "retry", allocator=allocator)
    assert_silent(traced)
    assert_exact(traced)
    assert traced.process["recovered_failures"] == traced.point("retry")["retries"] == 1


@pytest.mark.parametrize("percent", [22, 40])
def test_an_oom_that_cudnn_catches_is_silent(run, percent):
    """On the simulated device, 22% leaves room for the second engine, and 40% for the third."""
    traced = run("failures.py", f"workspace:{percent}")
    assert_silent(traced)
    assert_exact(traced)
    caught = [point["ooms"] for point in traced.points]
    if not caught[-1] and not traced.process["simulated"]:
        pytest.skip("cuDNN's first engine fitted on this GPU")
    assert caught[-1] > 0
    assert traced.process["recovered_failures"] == caught[-1]


def test_a_workspace_oom_is_printed_if_no_engine_is_left(run):
    traced = run("failures.py", "no_engine", LD_PRELOAD=f"{LIBRARY}:{PROGRAMS}/refusing_cudnn.so")
    point, oom = reported_oom(traced)
    assert "unable to find an engine" in point["error"]
    assert oom["requested_bytes"] == point["batch"]  # 4 bytes an element, like the batch


def test_an_oom_in_a_convolution_is_printed_though_the_job_goes_on(run):
    point, oom = reported_oom(run("failures.py", "convolution_output"))
    assert oom["requested_bytes"] == point["requested"]
    assert oom["operator"] == "aten::conv2d"


@pytest.mark.parametrize(
    ("scenes", "settings"),
    [
        (["hoard"], {"allocator": "backend:cudaMallocAsync"}),
        (["hoard"], {"PYTORCH_NO_CUDA_MEMORY_CACHING": 1}),
        (["cache_off", "hoard"], {}),
    ],
    ids=["async", "uncached", "uncached later"],
)
def test_without_the_caching_allocator_each_tensor_is_a_driver_block(run, scenes, settings):
    traced = run("failures.py", *scenes, **settings)
    point, oom = reported_oom(traced)
    sites = oom["sites"] + oom["other_sites"]
    assert oom["requested_bytes"] == point["requested"]
    assert total(sites_through(sites, "failures.py", point["held_at"])) == point["held"]
    assert total(sites) == point["held"] + point["small"] == point["held"] + 36 * MIB
    assert traced.process["exact"]
    if "allocator" in settings:
        device = traced.device_at(point)
        assert device["live_bytes"] == point["allocated"]
        assert device["reserved_bytes"] == point["reserved"]
        assert device["peak_allocated_bytes"] == point["peak_allocated"]
        assert device["stranded_bytes"] is None
    else:
        assert oom["reserved_bytes"] == oom["allocated_bytes"]


def test_an_oom_of_the_async_backend_is_on_the_gpu_that_failed(run):
    settings = {"allocator": "backend:cudaMallocAsync", "CUSIM_GPUS": 2}
    point, oom = reported_oom(run("failures.py", "use_gpu:1", "hoard", **settings))
    assert (oom["device"], oom["free_bytes"]) == (1, point["free"])


def assert_driver_oom(traced, attempts, error):
    point, oom = reported_oom(traced)
    assert error in point["error"] and oom["attempt"] in attempts
    assert oom["user_frame"]["line"] == point["line"]
    assert f"failures.py:{point['line']}" in recorder_lines(traced.stderr)[1]
    # The operator's own small tensors were gone by the time of the point.
    assert oom["allocated_bytes"] == total(oom["sites"])
    assert 0 <= oom["allocated_bytes"] - point["allocated"] < 4 * MIB
    assert oom["reserved_bytes"] == point["reserved"]
    return point, oom


def test_a_launch_on_a_full_card(run):
    traced = run("failures.py", "launch")
    point, oom = assert_driver_oom(traced, ("launch", "module"), "CUDA error: out of memory")
    assert oom["free_bytes"] == point["free"]


def test_a_cublas_handle_on_a_full_card(run):
    traced = run("failures.py", "blas_handle")
    point, oom = assert_driver_oom(traced, ("allocation", "module"), "CUBLAS_STATUS_ALLOC_FAILED")
    assert oom["free_bytes"] <= point["free"]  # cuBLAS gives back what it had got


def test_a_call_that_has_no_hook(run):
    traced = run("failures.py", "unhooked", CUSIM_FAIL="cuStreamWaitEvent:1")
    assert_driver_oom(traced, ("call",), "CUDA error: out of memory")


@pytest.mark.parametrize("scene", ["retry", "hoard"])
def test_a_preload_in_front_changes_nothing(run, scene):
    traced = run("failures.py", scene, LD_PRELOAD=f"{FORWARDER}:{LIBRARY}")
    assert "other preload: cudaMalloc" in (traced.job.folder / "out.log").read_text()
    assert_exact(traced)
    if scene == "retry":
        assert_silent(traced)
        assert traced.process["recovered_failures"] == traced.point("retry")["retries"] == 1
    else:
        assert_tensor_oom(traced)
