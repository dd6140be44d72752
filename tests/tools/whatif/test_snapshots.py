"""Whatif on snapshots from real GPUs, which have no OOM and so no capacity."""

import csv

import pytest
from support.harness import ROOT, cutrace
from support.reruns import whatif

SNAPSHOTS = ROOT.parent / "shared/snapshots"

pytestmark = pytest.mark.skipif(
    not SNAPSHOTS.exists(), reason=f"the snapshots from real GPUs are not in {SNAPSHOTS}"
)


def manifest():
    with (SNAPSHOTS / "manifest.tsv").open() as file:
        return {row["file"]: row for row in csv.DictReader(file, delimiter="\t")}


def test_each_setting_gets_its_peak():
    for name, row in manifest().items():
        found = whatif(SNAPSHOTS / name)
        recorded, *others = found["results"]
        assert recorded["peak_reserved_bytes"] == int(row["peak_reserved"]), name
        assert recorded["margin_bytes"] is None
        for result in others:
            assert (result["answer"], result["fits"]) == ("reserves", None), name
            assert result["least_peak_reserved_bytes"] <= result["peak_reserved_bytes"]
            # Blocks have spare tails, which other settings may not have.
            assert result["least_peak_reserved_bytes"] > 0.9 * int(row["peak_at_least"]), name
        assert found["wrapped"] == any("What came before" in note for note in found["notes"])
        text = cutrace("whatif", SNAPSHOTS / name).stdout
        assert "uncertain" not in text and "to spare" not in text


def test_the_live_blocks_count_in_a_history_with_no_allocation():
    name, capacity = "no-allocations.pickle", 24 << 30
    live = int(manifest()[name]["allocated_end"])
    results = whatif(SNAPSHOTS / name, f"--capacity={capacity}")["results"]
    margins = [result["margin_bytes"] for result in results if result["fits"]]
    assert margins and all(0 < margin < capacity - 0.95 * live for margin in margins)
