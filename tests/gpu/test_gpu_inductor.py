"""Totals, steps and uses hold under torch.compile."""

import pytest
from gpu.training_checks import assert_trains_as_untraced


@pytest.mark.parametrize("scene", ["compiled", "graphed"])
def test_compiled_training(run, triton_cache, scene):
    assert_trains_as_untraced(run, scene, **triton_cache)
