"""Runs that do not fail: where a leak will end, and steps that carry no marks."""

import itertools

import pytest
from support.harness import GIB

STEP_COUNTS = {
    "plain": 25,
    "varying": 25,
    "accumulation": 12,
    "evaluation": 24 + 3 * 4,
    "inference": 25,
    "none": 0,
}


def failing_step(facts):
    """The first step, counted from 1, whose peak no longer fits beside the context and libraries.
    Idle memory can only bring it forward."""
    (growth,) = {after - before for before, after in itertools.pairwise(facts.levels[1:])}
    return len(facts.levels) + (facts.capacity - facts.outside - facts.peak) // growth + 1


def test_a_leak_runs_out_when_arithmetic_says(outcome_of):
    short, whole = outcome_of("healthy.leak"), outcome_of("leak.list")
    expected = failing_step(short.facts)
    assert 0.9 * expected <= len(whole.facts.levels) + 1 <= expected
    assert short.causes[0]["runs_out_at_step"] == expected
    assert f"memory runs out at about step {expected};" in short.text()


def test_the_room_is_what_the_context_and_libraries_leave(outcome_of):
    outcome = outcome_of("healthy.steady")
    facts = outcome.facts
    assert outcome.process["devices"][0]["room_bytes"] == facts.capacity - facts.outside
    assert (
        f"{(facts.capacity - facts.outside - facts.peak) / GIB:.2f} GiB beyond the peak"
        in outcome.text()
    )


@pytest.mark.parametrize("kind", STEP_COUNTS)
def test_steps_without_marks(outcome_of, kind):
    outcome = outcome_of(f"steps.{kind}")
    truth = outcome.facts.result
    assert len(truth["steps"]) == STEP_COUNTS[kind]
    assert truth["optimizer_state"] == 2 * truth["gradients"] in (0, 2 * truth["weights"])
    peak = max((step["peak"] for step in truth["steps"]), default=outcome.facts.peak)
    assert outcome.process["devices"][0]["peak_allocated_bytes"] == peak


def inferred(outcome):
    return outcome.process["devices"][0]["inferred_steps"]


@pytest.mark.parametrize("kind", ["plain", "varying", "inference"])
def test_each_step_has_the_floor_and_peak_that_pytorch_counted(outcome_of, kind):
    outcome = outcome_of(f"steps.{kind}")
    found = [(row["floor_bytes"], row["peak_bytes"]) for row in inferred(outcome)["rows"]]
    assert found == [(step["floor"], step["peak"]) for step in outcome.facts.result["steps"]]
    assert inferred(outcome)["kind"] == ("loop" if kind == "inference" else "training")


def test_a_step_is_a_backward_pass(outcome_of):
    assert inferred(outcome_of("steps.accumulation"))["count"] == 12 * 4
    assert inferred(outcome_of("steps.evaluation"))["count"] == 24
    assert inferred(outcome_of("steps.none"))["kind"] == "time"


def test_uses_are_the_sizes_of_the_tensors(outcome_of):
    outcome = outcome_of("steps.plain")
    truth, device = outcome.facts.result, outcome.process["devices"][0]
    assert sum(device["peak_uses"].values()) == device["peak_allocated_bytes"]
    for use in ("weights", "optimizer_state"):
        assert device["peak_uses"][use] == pytest.approx(truth[use], rel=0.02)

    failed = outcome_of("optimizer-state.foreach").process["oom"]["uses"]
    assert failed["gradients"] == pytest.approx(failed["weights"], rel=0.02)
    assert failed["optimizer_state"] == pytest.approx(2 * failed["weights"], rel=0.02)
