"""What must hold of the snapshots that programs/snapshots.py writes, in any release."""

from support.harness import MIB, sample
from support.snapshot_output import (
    GAPS,
    ROUGH_SIZES,
    assert_ends_as_counted,
    assert_levels_as_counted,
    assert_peaks_as_counted,
    report,
    says,
)

CHURNS = [
    f"{scene}-{seed}" for seed in range(sample(1, 8)) for scene in ("whole", "late", "wrapped")
]
PLAIN = [*CHURNS, "still", "fragmented", "too_large", "two_devices", "graph"]
EXPANDABLE = [
    "expandable_segments:True",
    *CHURNS,
    "still",
    "too_large",
    "expandable_segments:False",
]
TUNED = ["max_split_size_mb:21", *CHURNS, "roundup_power2_divisions:4", *CHURNS]

# Of 60 old blocks at most, each can have had a tail of 1 MiB.
MOST_UNSEEN = 60 * MIB


def assert_snapshot_matches(run, point):
    """Returns whether the report claims that the whole history is exact."""
    name, path = point["name"], run.job.folder / f"{point['name']}.pickle"
    process = report(path)
    assert_ends_as_counted(process, point["devices"], "expandable" in name)
    if "still" in name or says(process, GAPS):
        return False
    if process["exact"] and "wrapped" not in name:
        assert_peaks_as_counted(process, point["devices"])
    if name.endswith(tuple(CHURNS)):
        assert_levels_as_counted(path, point["levels"], MOST_UNSEEN * says(process, ROUGH_SIZES))
    return process["exact"]
