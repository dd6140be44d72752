"""Every rule has recorded scenes, and every recording is of today's program."""

import dataclasses
import re
import shutil
from collections import Counter

import pytest
from core.causes.public_cases import CASES
from core.causes.table import BY_NAME, SCENES
from support.harness import ROOT, TESTS
from support.recordings import RECORDED, is_fresh

from core.causes import scene as scene_module

MANUAL = (ROOT / "docs/causes.md").read_text()
CAUSES = set(re.findall(r"^\| `([a-z-]+)` \|", MANUAL, re.MULTILINE))

# These are about the device, so that test_platforms.py judges them without PyTorch.
OF_PLATFORMS = {"driver-limit", "shared-with-host", "rounding"}

RUNS = [*SCENES, *CASES.values()]


def test_the_manual_lists_every_rule():
    table = (ROOT / "src/core/causes/rules.h").read_text()
    assert set(re.findall(r'X\(\w+, "([a-z-]+)"', table)) == CAUSES


@pytest.mark.parametrize("cause", sorted(CAUSES - OF_PLATFORMS))
def test_a_cause_has_two_recorded_scenes_and_a_look_alike(cause):
    recorded = [scene for scene in SCENES if scene.archive.exists()]
    positives = Counter(s.first for s in recorded if s.name.startswith(f"{s.first}."))
    assert positives[cause] >= 2
    assert any(scene.name.startswith(f"{cause}.not-") for scene in recorded)


@pytest.mark.parametrize("cause", sorted(OF_PLATFORMS))
def test_a_cause_without_a_scene_is_judged_elsewhere(cause):
    assert re.search(f'assert .*"{cause}"', (TESTS / "core/test_platforms.py").read_text())


def test_the_table_names_only_causes():
    named = {cause for s in SCENES for cause in (s.first, *s.absent, *s.doubtful)}
    assert named <= {*CAUSES, "unknown", None}


def test_no_recording_is_missing_or_stale():
    stale = [run.name for run in RUNS if not is_fresh(run.archive, run.recipe())]
    assert stale == [], "`make record` records these again"


def test_no_recording_has_lost_its_scene():
    kept = {path for folder in ("causes", "public") for path in (RECORDED / folder).iterdir()}
    assert kept <= {run.archive for run in RUNS}


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("import torch\n", "import torch\n\n"),
        ("  # mark: scored-logits", " + 1  # mark: scored-logits"),
    ],
    ids=["moved", "changed"],
)
def test_an_edit_of_a_marked_line_makes_a_recording_stale(tmp_path, monkeypatch, old, new):
    scene = BY_NAME["leak.list"]
    programs = shutil.copytree(scene_module.PROGRAMS, tmp_path / "programs")
    monkeypatch.setattr(scene_module, "PROGRAMS", programs)
    assert is_fresh(scene.archive, scene.recipe())
    source = programs / "language.py"
    source.write_text(source.read_text().replace(old, new))
    assert not is_fresh(scene.archive, scene.recipe())


def test_another_machine_makes_a_recording_stale_and_another_answer_does_not():
    scene = BY_NAME["leak.list"]
    assert not is_fresh(scene.archive, dataclasses.replace(scene, capacity="9G").recipe())
    assert is_fresh(scene.archive, dataclasses.replace(scene, absent=()).recipe())
