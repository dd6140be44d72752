"""The driver answers as the simulated one does, and the trace follows what it holds."""

import sys
from pathlib import Path

import pytest
from support.harness import MIB, Job, recorder_lines
from support.workloads import Run

DRIVER_ANSWERS = (sys.executable, "-B", Path(__file__).with_name("programs") / "driver_answers.py")
SCENES = ["mistakes", "look_ups", "pools", "virtual_memory", "graphs", "captures", "contexts"]

pytestmark = pytest.mark.parametrize("scene", SCENES)


def test_the_simulated_driver_gives_the_same_answers(runner, scene, tmp_path):
    job, real = Job(tmp_path), runner.command(*DRIVER_ANSWERS, scene, traced=False)
    version = real.point("start")["version"]
    simulated = Run(
        job, job.run(*DRIVER_ANSWERS, scene, traced=False, CUSIM_DRIVER_VERSION=version)
    )
    assert real.results() == simulated.results() != []


def test_the_trace_follows_the_device(runner, scene):
    traced = runner.command(*DRIVER_ANSWERS, scene)
    assert traced.results() == runner.command(*DRIVER_ANSWERS, scene, traced=False).results()
    assert recorder_lines(traced.stderr) == []
    start, *points = traced.points
    for point in points:
        device = traced.device_at(point)
        assert device["live_bytes"] == point["held"], point["name"]
        # The driver takes a few pages for its own tables.
        taken = start["free"] - point["free"]
        assert abs(taken - device["reserved_bytes"]) <= 6 * MIB, point["name"]
