"""The main job: two ranks under `accelerate launch` run out of memory in the loss."""

import shutil
import socket
import sys
from pathlib import Path

import pytest
from support.harness import GIB, Job, recorder_lines, without_code
from support.workloads import SOURCES, source_line, total

LOGITS = 4 * 2048 * 151_936 * 4  # a batch of them, as float32
FIRST = source_line("distill.py", "student_logits.float()")
FAILING = source_line("distill.py", "F.kl_div(")
LEADER = f"distill.py:{FIRST}-{FAILING - 1} distillation_loss"


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


@pytest.fixture(scope="module")
def distillation(tmp_path_factory):
    job = Job(tmp_path_factory.mktemp("distill"), "sim-torch")
    shutil.copy(SOURCES / "distill.py", job.folder)
    launch = [Path(sys.executable).with_name("accelerate"), "launch", "--multi_gpu"]
    # The launcher kills the other rank when it sees one fail, so it must not look too soon.
    options = ["--num_processes", 2, "--main_process_port", free_port(), "--monitor_interval", 5]
    result = job.run(*launch, *options, "./distill.py", status=1, CUSIM_GPUS=2)
    return job, result.stderr


def test_each_rank_explains_its_oom_by_the_loss(distillation):
    job, _ = distillation
    processes = job.processes()
    assert sorted(process["rank"] for process in processes) == [0, 1]
    for process in processes:
        oom = process["oom"]
        assert process["exact"] and process["simulated"]
        assert (oom["device"], oom["capacity_bytes"]) == (process["rank"], 80 * GIB)
        assert oom["requested_bytes"] == LOGITS
        assert oom["name"].startswith(f"distill.py:{FAILING} distillation_loss -> torch.nn.funct")
        assert total(oom["sites"]) == oom["allocated_bytes"]
        in_loss = [s for s in oom["sites"] if s["user_frame"]["function"] == "distillation_loss"]
        assert sorted((s["user_frame"]["line"], s["bytes"]) for s in in_loss) == [
            (line, LOGITS) for line in range(FIRST, FAILING)
        ]


def test_the_cause_is_the_temporaries_of_the_loss(distillation):
    job, _ = distillation
    for process in job.processes():
        first, *others = process["oom"]["causes"]
        assert first["id"] == "giant-temporaries"
        assert "fragmentation" not in [cause["id"] for cause in others]
        lines = {s["user_frame"]["line"] for s in first["sites"] if s["bytes"] == LOGITS}
        assert lines >= set(range(FIRST, FAILING))
        (path,) = job.out.glob(f"rank{process['rank']}-*.oom.txt")
        assert f"\nCAUSE (high confidence): {first['title']}" in path.read_text()


def test_stderr_has_seven_lines_and_one_for_the_other_rank(distillation):
    _, stderr = distillation
    lines = recorder_lines(stderr)
    assert len(lines) == 7 + 1
    lines = [line for line in lines if "; see " not in line]  # the other rank's one line
    # Six are alive and the seventh failed: 7 x 4.64 GiB is 41% of 80.
    assert "7 temporaries of 4.64 GiB each, this request included, would take 41%" in lines[3]
    assert lines[3].endswith(f"distill.py:{FIRST}-{FAILING} distillation_loss.")
    assert "the logits and the loss in chunks" in lines[4]
    assert "torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 4.64 GiB" in stderr


@pytest.mark.parametrize("rank", [0, 1])
def test_the_saved_report_is_the_rebuilt_one(distillation, rank):
    job, _ = distillation
    (path,) = job.out.glob(f"rank{rank}-*.oom.txt")
    saved = path.read_text()
    assert saved in without_code(job.text("--rank", rank))
    assert saved.partition("LIVE TENSORS\n")[2].splitlines()[1].endswith(LEADER)
    assert f"    {job.folder}/distill.py:{FAILING} distillation_loss\n" in saved
    assert f"line {FIRST} -> aten::to\n" in saved
