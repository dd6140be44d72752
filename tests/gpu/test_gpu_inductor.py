"""Totals, steps and uses hold under torch.compile."""

import pytest
from gpu.training_checks import PROGRAM, assert_trains_as_untraced
from support.workloads import SOURCES


@pytest.mark.parametrize("scene", ["compiled", "graphed"])
def test_compiled_training(run, rehearsal, triton_cache, scene):
    if rehearsal:  # With no kernels, the loss is whatever compiling left in memory.
        run(PROGRAM, scene, traced=False, PYTHONPATH=SOURCES, **triton_cache)
    assert_trains_as_untraced(run, scene, **triton_cache)
