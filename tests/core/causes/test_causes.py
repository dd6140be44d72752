"""Each scene's report names its cause and its line, and is not fooled by a look-alike."""

import pytest
from core.causes.judge import wrong_answers
from core.causes.scene import marks
from core.causes.table import BY_NAME


@pytest.mark.parametrize("name", BY_NAME)
def test_the_report_names_the_cause(outcome_of, name):
    assert list(wrong_answers(outcome_of(name))) == []


def test_a_leak_leaves_out_this_steps_work_at_its_site(outcome_of):
    outcome = outcome_of("leak.one-layer")
    kept = len(outcome.facts.levels) * 50_000 * 1024 * 4
    assert outcome.causes[0]["bytes"] == pytest.approx(kept, rel=0.01)
    assert "held by seen" in " ".join(outcome.causes[0]["evidence"])
    assert "seen" in outcome.causes[0]["try"][0]


def test_an_adapters_small_state_is_not_what_to_cut(outcome_of):
    (cause,) = [c for c in outcome_of("advice.adapter").causes if c["id"] == "does-not-fit"]
    assert "quantize" in [fix["id"] for fix in cause["fixes"]]


@pytest.mark.parametrize("name", ["not-moved-state", "not-loaded-state"])
def test_resumed_moments_are_optimizer_state(outcome_of, name):
    uses = outcome_of(f"load-save-copy.{name}").process["oom"]["uses"]
    weights = 30 * (1024 * 1024 + 1024) * 4
    assert uses["weights"] == pytest.approx(weights, rel=0.01)
    assert uses["optimizer_state"] == pytest.approx(2 * weights, rel=0.01)


@pytest.mark.parametrize(
    ("name", "evidence", "advice"),
    [
        ("starved-library.launch", "too little for a kernel's launch", "empty_cache() just before"),
        ("starved-library.not-launch-on-full-card", "for a kernel's launch", "outside PyTorch"),
        (
            "starved-library.not-handle-on-full-card",
            "more than there is room for",
            "outside PyTorch",
        ),
    ],
)
def test_the_drivers_own_need_has_its_advice(outcome_of, name, evidence, advice):
    outcome = outcome_of(name)
    cause = outcome.causes[0]
    assert cause["confidence"] == "high"
    assert evidence in outcome.text() and advice in " ".join(cause["try"][:2])


def test_whatif_is_not_advised_where_it_has_no_size_to_go_by(outcome_of):
    assert "whatif" not in " ".join(outcome_of("fragmentation.launch").causes[0]["try"])


def test_a_missing_no_grad_names_the_call_and_not_the_layer(outcome_of):
    evidence = outcome_of("missing-no-grad.validation").causes[0]["evidence"][0]
    assert f"saved for backward under {marks()['validation-forward']} validate," in evidence


@pytest.mark.parametrize("optimizer", ["adamw", "fused", "sgd"])
def test_steps_are_counted_as_the_trainer_counts_them(outcome_of, optimizer):
    outcome = outcome_of(f"trainer.{optimizer}")
    oom, truth = outcome.process["oom"], outcome.facts
    assert (oom["optimizer_step"], oom["micro_batch"]) == (truth.optimizer_step, truth.micro_batch)
