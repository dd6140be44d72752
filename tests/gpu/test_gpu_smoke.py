"""Whether the main things work at all, in few processes."""

import sys

import pytest
from recorder.test_failures_torch import (  # noqa: F401
    test_a_cublas_handle_on_a_full_card,
    test_a_launch_on_a_full_card,
)
from support.doctor_output import LAYERS, doctor
from support.harness import CLI, MIB, Job, cutrace, recorder_lines
from support.workloads import SOURCES, assert_exact, lines_in


def test_doctor(run, tmp_path):
    found = doctor(Job(tmp_path, run.device), sys.executable, **run.variables)
    (tmp_path / "doctor.log").write_text(found.text)
    # A container may have no NVML, or one that hides its processes.
    assert set(found.recorded()) | {"nvml"} == set(LAYERS), found


@pytest.fixture(scope="module")
def fragmented(run, ballast):
    with ballast.away() as free:
        size = free * 6 // 10 // (2 * MIB) * 2
        program = sys.executable, "-B", SOURCES / "failures.py", f"pinned:{size}:{size + 2}"
        traced = run.command(CLI, "run", "--", *program, traced=False)
    traced.segment = size * MIB
    return traced


def test_run_records_an_oom_and_names_its_cause(fragmented):
    point, oom = fragmented.point("end"), fragmented.process["oom"]
    assert_exact(fragmented)
    assert not point["result"] and oom["requested_bytes"] == fragmented.segment + 2 * MIB
    assert lines_in(oom, "failures.py")[0] == point["line"]
    assert oom["stranded_bytes"] == fragmented.segment - 2 * MIB
    assert oom["causes"][0]["id"] == "fragmentation"
    assert "GPU out of memory" in recorder_lines(fragmented.stderr)[0]


def test_the_balance_adds_up_to_what_the_driver_says(fragmented):
    point, oom = fragmented.point("end"), fragmented.process["oom"]
    assert (oom["free_bytes"], oom["capacity_bytes"]) == (point["free"], point["capacity"])
    assert not oom["figures_are_untrue"]
    if oom["untraced_bytes"] is not None:
        assert 0 < oom["untraced_bytes"] < 1500 * MIB  # a context, and no neighbour's memory


def test_top_shows_a_running_job(run, tmp_path):
    job = Job(tmp_path, run.device)
    program = (
        "import sys, time, torch, pathlib\n"
        "held = torch.empty(123 << 20, dtype=torch.uint8, device='cuda')\n"
        "pathlib.Path('ready').touch()\n"
        "time.sleep(600)"
    )
    with job.start(sys.executable, "-c", program, **run.variables) as process:
        try:
            job.wait_for("ready")
            job.wait_for_events(2)
            frame = cutrace("top", job.out, "--once").stdout
        finally:
            process.kill()
    (tmp_path / "top.log").write_text(frame)
    assert "124.00 MiB" in frame and "running" in frame
