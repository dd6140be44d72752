"""`cutrace fit` and the reports that point to it, on the recorded scenes."""

import json

import pytest
from support.harness import cutrace
from support.recordings import RECORDED

SCENES = RECORDED / "causes"


@pytest.mark.parametrize(
    ("scene", "helps"),
    [("does-not-fit.activations", True), ("does-not-fit.weights", False), ("leak.list", False)],
)
def test_a_report_points_to_fit_where_a_smaller_batch_helps(scene, helps):
    report = cutrace("report", SCENES / f"{scene}.tar.xz").stdout
    assert ("cutrace fit finds" in report) == helps
    assert ("cutrace fit -- python train.py --batch-size {}\n" in report) == helps


@pytest.mark.parametrize("path", sorted(SCENES.glob("healthy.*")), ids=lambda path: path.name)
def test_one_run_given_for_every_size_has_no_largest(path):
    found = json.loads(cutrace("fit", "--sizes=2,3,4", "--json", path, path, path).stdout)
    assert found["largest"] is None and "does not grow with the size" in found["reason"]


def test_runs_of_different_programs_are_refused():
    paths = [SCENES / f"healthy.{name}.tar.xz" for name in ("kv-cache", "replay-buffer", "steady")]
    found = json.loads(cutrace("fit", "--sizes=2,3,4", "--json", *paths).stdout)
    assert found["largest"] is None and "follow no curve" in found["reason"]
