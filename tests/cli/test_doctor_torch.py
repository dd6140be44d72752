"""cutrace doctor with the real PyTorch."""

import sys
from importlib.metadata import version

import pytest
from support.doctor_output import LAYERS, doctor


def test_every_layer_is_recorded(torch_job):
    found = doctor(torch_job, sys.executable)
    assert found.recorded() == LAYERS
    assert f"PyTorch: {version('torch')}" in found.text and "simulated device" in found.text


@pytest.mark.parametrize(
    "variable, value, phrase",
    [
        ("PYTORCH_CUDA_ALLOC_CONF", "backend:cudaMallocAsync", "take backend:cudaMallocAsync out"),
        ("PYTORCH_NO_CUDA_MEMORY_CACHING", "1", "unset PYTORCH_NO_CUDA_MEMORY_CACHING"),
    ],
)
def test_settings_that_cost_the_tensor_layer(torch_job, variable, value, phrase):
    found = doctor(torch_job, sys.executable, **{variable: value})
    assert found.says("tensor", "no", phrase)
    assert found.recorded() == ["driver", "native", "python", "nvml"]


def test_no_gpu_leaves_the_tensor_layer_open(torch_job):
    found = doctor(torch_job, sys.executable, CUDA_VISIBLE_DEVICES="")
    assert found.says("driver", "no", "No GPU is visible")
    assert found.says("tensor", "unknown", "only where a GPU works")
