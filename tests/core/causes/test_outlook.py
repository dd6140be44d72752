"""Getting past the failed request is not fitting. The scenes' programs show what was still to come,
and test_settings_torch.py runs them again."""

import pytest
from support.harness import cutrace
from support.reruns import whatif

EXPANDABLE = "expandable_segments:True"


@pytest.mark.parametrize(
    ("name", "to_come"),
    [
        ("advice.graph-network", "the first step has not ended"),
        ("giant-temporaries.image", "has not been seen to finish a step"),
        ("kv-cache.generation", "the KV cache can still grow"),
        ("leak.list", "still piling up"),
        ("accumulated-results.logits", "still piling up"),
        ("missing-no-grad.reference", "larger than any before"),
        ("fragmentation.phases", "no earlier step ran the failing line"),
    ],
)
def test_with_more_to_come_nothing_fits_and_nothing_is_advised(outcome_of, name, to_come):
    outcome = outcome_of(name)
    found = whatif(outcome.folder)
    result = found["results"][1]
    assert (result["conf"], result["answer"]) == (EXPANDABLE, "gets-further")
    assert (result["fits"], result["margin_bytes"]) == (None, None)
    assert to_come in result["reason"] and to_come in found["to_come"]
    assert not any(result["advised"] for result in found["results"])
    for smallest in found["smallest"]:
        assert smallest["capacity_bytes"] is None
        assert smallest["at_least_bytes"] > outcome.facts.allocated * 0.95

    text = cutrace("whatif", outcome.folder).stdout
    assert f"gets further  {EXPANDABLE}" in text
    assert "Try:" not in text and "that fits" not in text
    assert "Fits with" not in outcome.text()
    assert "expandable-segments" not in [fix["id"] for c in outcome.causes for fix in c["fixes"]]


def test_a_report_says_that_the_setting_gets_further(outcome_of):
    text = outcome_of("fragmentation.phases").text()
    assert f"With {EXPANDABLE} the job would get further, but may still fail" in text
    assert f"The job only gets further: with {EXPANDABLE}, the failed request leaves" in text


def test_the_layers_to_come_count_towards_a_shortfall(outcome_of):
    outcome = outcome_of("does-not-fit.activations")
    for result in whatif(outcome.folder)["results"]:
        assert result["fits"] is False and result["may_lack_more"]
        assert -result["margin_bytes"] > 10 * outcome.facts.requested
        assert "still to allocate" in result["reason"]


def test_a_floor_rules_out_a_setting_that_gets_past_the_request(outcome_of):
    outcome = outcome_of("case.long-batch")
    facts = outcome.facts
    assert facts.allocated + facts.requested < facts.reserved + facts.free
    assert whatif(outcome.folder)["results"][1]["fits"] is False
