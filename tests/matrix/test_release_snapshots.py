"""Each release's own snapshots, read back against its own counters."""

import pytest
from support.snapshot_checks import EXPANDABLE, PLAIN, TUNED, assert_snapshot_matches
from support.workloads import SOURCES


def test_snapshots_read_as_pytorch_counted(run, release):
    version = tuple(map(int, release.row.split(".")))
    if version < (2, 0):
        pytest.skip(f"PyTorch {release.row} has no snapshot with a history")
    # Only later snapshots give the settings that decide a block's size.
    scenes = PLAIN + EXPANDABLE * (version >= (2, 1)) + TUNED * (version >= (2, 6))
    if version == (2, 0):  # its history keeps earlier scenes' tensors, whose holes spoil this one
        scenes.remove("fragmented")
    command = release.folder / "bin/python", SOURCES / "snapshots.py", *scenes
    played = run.runner.command(*command, CUSIM_GPUS=2, CUSIM_CAPACITY="3G", CUSIM_EVENT_DELAY=3)
    exact = {point["name"]: assert_snapshot_matches(played, point) for point in played.points}
    assert len(exact) == sum(":" not in scene for scene in scenes)
    assert exact["whole-0"]
