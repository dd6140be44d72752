"""Totals, steps and uses hold under the frameworks and launchers that people train with."""

import pytest
from gpu.training_checks import assert_trains_as_untraced
from recorder.test_failures_torch import assert_tensor_oom
from support.harness import GIB, recorder_lines
from support.workloads import LAUNCH, SOURCES, total


@pytest.mark.parametrize("scene", ["forked_workers", "replicated", "sharded", "lightning"])
def test_a_way_to_train(run, need, scene):
    if scene == "lightning":
        need("lightning")
    assert_trains_as_untraced(run, scene)


def test_accelerate_launch(run, need):
    need("accelerate")
    launched = run.command(*LAUNCH, SOURCES / "failures.py", "hoard", PYTHONDONTWRITEBYTECODE=1)
    _, oom = assert_tensor_oom(launched)
    if oom["other_processes_bytes"] is not None:  # NVML may not tell which process is which
        assert oom["other_processes_bytes"] >= oom["capacity_bytes"] - 6 * GIB


def test_distillation(run, need, ballast):
    """The weights and activations take about 46 GiB, and the loss wants 32 more."""
    need("accelerate")
    need("transformers")
    with ballast.leaving(60 * GIB) as free:
        if free < 59 * GIB:
            pytest.skip("the distillation needs a GPU with 60 GiB free")
        failed = run.command(*LAUNCH, SOURCES / "distill.py", status=1)
    oom = failed.process["oom"]
    assert failed.process["exact"] and "distillation_loss" in recorder_lines(failed.stderr)[1]
    assert oom["user_frame"]["function"] == "distillation_loss"
    assert total(oom["sites"]) == oom["allocated_bytes"]
