"""Each scene's report names its cause and its line, and is not fooled by a look-alike."""

from collections import Counter

import pytest
from core.causes.judge import wrong_answers
from core.causes.scene import marks
from core.causes.table import REPORTED, SCENES

CAUSES = """
    host-kill pinned-host memory-cap impossible-request other-process ranks-share-gpu
    second-framework non-framework starved-library fragmentation stream-delay graph-pools leak
    previous-step-kept accumulated-results missing-no-grad reference-cycles held-exception
    data-spike optimizer-state load-save-copy giant-temporaries does-not-fit
""".split()


@pytest.mark.parametrize("name", [scene.name for scene in SCENES if scene not in REPORTED])
def test_the_report_names_the_cause(play, name):
    assert list(wrong_answers(play(name))) == []


def test_every_cause_has_two_scenes_and_a_look_alike():
    positives = Counter(s.first for s in SCENES if s.name.startswith(f"{s.first}."))
    look_alikes = {scene.name.partition(".not-")[0] for scene in SCENES}
    assert [cause for cause in CAUSES if positives[cause] < 2 or cause not in look_alikes] == []
    named = {cause for s in SCENES for cause in (s.first, *s.absent, *s.doubtful)}
    assert named <= {*CAUSES, "unknown", None}


def test_an_adapters_small_state_is_not_what_to_cut(play):
    advice = " ".join(play("does-not-fit.adapter").causes[0]["try"])
    assert "quantized weights" in advice and "LoRA" not in advice


@pytest.mark.parametrize("name", ["not-moved-state", "not-loaded-state"])
def test_resumed_moments_are_optimizer_state(play, name):
    uses = play(f"load-save-copy.{name}").process["oom"]["uses"]
    weights = 30 * (1024 * 1024 + 1024) * 4
    assert uses["weights"] == pytest.approx(weights, rel=0.01)
    assert uses["optimizer_state"] == pytest.approx(2 * weights, rel=0.01)


@pytest.mark.parametrize(
    ("name", "evidence", "advice"),
    [
        ("starved-library.launch", "too little for a kernel's launch", "empty_cache() just before"),
        ("starved-library.not-launch-on-full-card", "for a kernel's launch", "outside PyTorch"),
        ("starved-library.not-handle-on-full-card", "this request need", "outside PyTorch"),
    ],
)
def test_the_drivers_own_need_has_its_advice(play, name, evidence, advice):
    cause = play(name).causes[0]
    assert cause["confidence"] == "high"
    assert evidence in cause["evidence"][0] and advice in cause["try"][0]


def test_whatif_is_not_advised_where_it_has_no_size_to_go_by(play):
    assert "whatif" not in " ".join(play("fragmentation.launch").causes[0]["try"])


def test_a_missing_no_grad_names_the_call_and_not_the_layer(play):
    evidence = play("missing-no-grad.validation").causes[0]["evidence"][0]
    assert f"kept under {marks()['validation-forward']} validate," in evidence
