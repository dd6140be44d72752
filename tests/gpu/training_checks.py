"""What the traces of programs/training.py must say."""

from pathlib import Path

import pytest
from support.harness import recorder_lines
from support.workloads import SOURCES, assert_exact

PROGRAM = Path(__file__).with_name("programs") / "training.py"
STEPS = 8
WEIGHTS = (2 * 1024 * 4096 + 4096 + 1024) * 4


def assert_trains_as_untraced(run, scene, **settings):
    settings |= {"PYTHONPATH": SOURCES, "NCCL_SOCKET_IFNAME": "lo"}
    # This one fills Inductor's cache, so that its tuning does not make the traced run's peak.
    untraced = run(PROGRAM, scene, traced=False, **settings)
    traced = run(PROGRAM, scene, **settings)
    assert traced.results() == untraced.results()
    assert recorder_lines(traced.stderr) == []
    assert_exact(traced)
    (device,) = traced.process["devices"]
    assert device["inferred_steps"]["kind"] == "training"
    assert device["inferred_steps"]["count"] == len(traced.points) == STEPS
    assert device["peak_uses"]["optimizer_state"] == pytest.approx(2 * WEIGHTS, rel=0.02)
