"""The tests of tests/torch that need no simulated device, and `accelerate launch` on one GPU."""

import sys

import pytest
from harness import GIB, recorder_lines
from test_allocator import *  # noqa: F403
from test_failures import (  # noqa: F401
    assert_tensor_oom,
    test_a_memory_fraction,
    test_a_retry_after_a_cache_flush_is_silent,
    test_an_oom,
    test_an_oom_does_not_spoil_a_capture,
    test_an_oom_in_a_convolution_is_printed_though_the_job_goes_on,
    test_an_oom_that_cudnn_catches_is_silent,
    test_without_the_caching_allocator_each_tensor_is_a_driver_block,
)
from test_layers import (  # noqa: F401
    test_segments_without_the_tensor_layer,
    test_tensors_without_the_driver_layer,
)
from test_sites import (  # noqa: F401
    test_a_custom_function_leads_with_its_own_line,
    test_backward_shows_the_node_under_the_calling_line,
    test_forward,
    traced,
)
from workloads import SOURCES, total

LAUNCH = (sys.executable, "-B", "-m", "accelerate.commands.launch", "--num_processes", 1)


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
