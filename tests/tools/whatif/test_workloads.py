"""The answers of whatif on seeded workloads, against really running each again.

The recordings hold a sample. `PYTEST_ADDOPTS=-rP make test-whatif` runs all of them on PyTorch, and
shows the figures that docs/contributing/accuracy.md gives.
"""

from collections import defaultdict

import pytest
from support import seeded
from support.harness import MIB, cutrace
from support.reruns import MODE, Score, advice, answers, gets_past, whatif

FIRST_SEED = 400000  # the replay was tuned on lower seeds
EXPANDABLE, ROUNDUP = "expandable_segments:True", "roundup_power2_divisions:4"
SPLITS = ["max_split_size_mb:128", "max_split_size_mb:512"]
CONFS = [EXPANDABLE, *SPLITS, ROUNDUP]
MIXED = [
    "max_split_size_mb:21,max_non_split_rounding_mb:64,per_process_memory_fraction:0.8,"
    "roundup_power2_divisions:[16:8,256:1,512:2,>:4]",
    "expandable_segments:True,per_process_memory_fraction:0.8,roundup_power2_divisions:2",
    "expandable_segments:True,max_split_size_mb:128",
    "large_segment_size_mb:48",
]


def sample(recorded, live):
    return live if MODE == "live" else recorded


def is_rebuilt(trace):
    return whatif(trace, "--conf=default")["rebuilt"]


def score_advice(scores, trace, failed, reruns):
    for reading, (_, margins) in {
        "whole": advice(trace),
        "the end": advice(trace, budget=failed // 4 + 1),
        "blocks only": advice(trace, "blocks"),
    }.items():
        for conf in margins.keys() & reruns.keys():
            scores["advice", reading][True, reruns[conf] is None] += 1


def end_of_step(seed, failed):
    """A training step begins when its inputs are taken, at site 1."""
    steps = seeded.workload(seed)[0]
    starts = [index for index, step in enumerate(steps) if step[0] == "take" and step[3] == 1]
    return min(start for start in [*starts, len(steps)] if start > failed) - 1


def study_workload(runs, seed, whole, failed, scores, rebuilt, number):
    """To keep the recordings small, they hold the trace of only one rerun for each setting."""
    wrapped, again = runs.workload(seed, wrap_at=failed * 3 // 4)
    assert again == failed
    reruns = {}
    for conf in CONFS:
        rerun, reruns[conf] = runs.workload(seed, conf, last=failed)
        is_kept = MODE != "live" and number == CONFS.index(conf)
        if is_kept or MODE == "live":
            rebuilt[conf].append(is_rebuilt(rerun))
        if not is_kept:
            runs.discard(rerun)
    score_advice(scores, whole, failed, reruns)
    if MODE == "live" and seeded.KINDS[seed % len(seeded.KINDS)] is seeded.training:
        for conf, fits in zip(CONFS, answers(whole, *CONFS), strict=True):
            if fits:
                step = runs.failed_step(seed, conf, last=end_of_step(seed, failed))
                scores["whole", "the rest of the step"][True, step is None] += 1

    # Expandable segments nearly always fit, so a wrong yes has more of a chance on less.
    capacity = seeded.tight_capacity(seed, failed)
    tight_step = runs.failed_step(seed, EXPANDABLE, capacity, last=failed)
    for ring, trace in ("whole", whole), ("wrapped", wrapped):
        found = whatif(trace, *[f"--conf={conf}" for conf in CONFS])
        assert found["wrapped"] == (ring == "wrapped")
        rebuilt[f"default, {ring}"].append(found["rebuilt"])
        for result, step in zip(found["results"], reruns.values(), strict=True):
            scores[ring, result["conf"]][gets_past(result), step is None] += 1
        (answer,) = answers(trace, EXPANDABLE, capacity=capacity, read=gets_past)
        scores[ring, "tight"][answer, tight_step is None] += 1
        if MODE == "live":  # there are too many to keep on the disk
            runs.discard(trace)


@pytest.fixture(scope="module")
def study(runs):
    """Scores by ring and setting, and for each setting whether each trace was rebuilt."""
    scores, rebuilt = defaultdict(Score), defaultdict(list)
    for batch in range(sample(1, 10)):
        failures = runs.failures(sample(8, 40), FIRST_SEED + 1000 * batch)
        for number, failure in enumerate(failures):
            study_workload(runs, *failure, scores, rebuilt, number)
    return scores, rebuilt


def test_the_recorded_settings_rebuild_the_recorded_segments(study):
    for name, outcomes in study[1].items():
        print(f"{name}: {sum(outcomes)} of {len(outcomes)} rebuilt")
    assert all(all(outcomes) for outcomes in study[1].values())


@pytest.mark.parametrize("conf", [EXPANDABLE, *SPLITS])
def test_answers_agree_with_reruns(study, conf):
    score = study[0]["whole", conf]
    print(score)
    assert score.wrong_fits() == 0
    assert score.agreed() >= 0.98 * score.definite()
    assert score.uncertain() <= sample(0.25, 0.1) * score.total()


@pytest.mark.parametrize("reading", ["whole", "the end", "blocks only"])
def test_the_settings_that_a_report_advises_fit(study, reading):
    score = study[0]["advice", reading]
    assert score.wrong_fits() == 0 < score.agreed()


@pytest.mark.skipif(MODE != "live", reason="the recordings stop at the failed request")
def test_training_that_fits_finishes_its_step(study):
    score = study[0]["whole", "the rest of the step"]
    print(score)
    assert score.wrong_fits() == 0


def test_expandable_segments_from_a_wrapped_ring(study):
    score = study[0]["wrapped", EXPANDABLE]
    print(score)
    assert score.wrong_fits() == 0
    assert score.agreed() >= sample(0.8, 0.98) * score.definite()
    assert score.uncertain() <= sample(0.5, 0.25) * score.total()


@pytest.mark.parametrize("conf", SPLITS)
def test_a_wrapped_ring_can_only_rule_out_max_split_size(study, conf):
    score = study[0]["wrapped", conf]
    print(score)
    assert score[True, True] == score.wrong_fits() == 0
    assert score.agreed() >= 0.9 * score.definite()


@pytest.mark.parametrize("ring", ["whole", "wrapped"])
def test_expandable_segments_on_a_gpu_that_barely_holds_the_tensors(study, ring):
    score = study[0][ring, "tight"]
    print(score)
    assert score.wrong_fits() == 0
    assert score.agreed() >= 0.98 * score.definite() > 0


@pytest.mark.parametrize("ring", ["whole", "wrapped"])
def test_rounding_mostly_agrees(study, ring):
    score = study[0][ring, ROUNDUP]
    print(score)
    assert score.wrong_fits() == 0
    assert score.agreed() >= sample(0.75, 0.98 if ring == "whole" else 0.9) * score.definite() > 0


def test_a_fit_that_hangs_on_the_order_of_the_segments_is_no_fit(runs):
    trace, failed = runs.workload(302038)
    assert runs.failed_step(302038, ROUNDUP, last=failed) is not None
    assert answers(trace, ROUNDUP, read=gets_past) == [None]


def test_the_end_of_a_run_needs_room_at_its_tightest_moment_too(runs):
    trace, failed = runs.workload(309011)
    assert runs.failed_step(309011, EXPANDABLE, last=failed) < failed
    assert EXPANDABLE not in advice(trace, budget=failed // 4 + 1)[1]


@pytest.mark.parametrize("conf", [EXPANDABLE, *MIXED], ids=lambda conf: conf[:48])
def test_a_job_recorded_under_other_settings(runs, conf):
    score = Score()
    for seed in range(FIRST_SEED, FIRST_SEED + sample(4, 24), sample(3, 1)):
        capacity = seeded.workload(seed)[1] * 3 // 4
        trace, failed = runs.workload(seed, conf, capacity)
        assert is_rebuilt(trace), seed
        if failed is None:
            continue
        for other, size in ("", capacity), (conf, capacity * 21 // 20):
            (answer,) = answers(trace, other, capacity=size, read=gets_past)
            score[answer, runs.failed_step(seed, other, size, last=failed) is None] += 1
        if seed % 8 == 0 and (MODE == "live" or conf == EXPANDABLE):
            assert is_rebuilt(runs.workload(seed, conf, capacity, wrap_at=failed // 2)[0])
    print(score)
    assert score.wrong_fits() == 0
    assert score.agreed() >= 0.9 * score.definite() > 0


def test_after_an_oom_less_than_the_shortfall_is_too_little(runs):
    for seed, trace, failed in runs.failures(sample(4, 24), FIRST_SEED + sample(0, 50000)):
        for result in whatif(trace)["results"]:
            if result["fits"] is False and result["margin_bytes"]:
                less = result["capacity_bytes"] - result["margin_bytes"] - 1
                assert result["may_lack_more"]
                assert runs.failed_step(seed, result["conf"], less, last=failed) is not None


@pytest.fixture(scope="module")
def healthy(runs):
    """Seeds, and their traces on a GPU that is large enough."""
    seeds = range(FIRST_SEED, FIRST_SEED + sample(4, 24))
    return [(seed, runs.workload(seed, "", 2 * seeded.workload(seed)[1])[0]) for seed in seeds]


def test_the_smallest_capacity_fits_and_a_tenth_less_does_not(runs, healthy):
    for seed, trace in healthy:
        plain, expandable = whatif(trace)["smallest"]
        assert (plain["conf"], expandable["conf"]) == ("", EXPANDABLE)
        for found in plain, expandable:
            assert runs.failed_step(seed, found["conf"], found["capacity_bytes"]) is None
        for less in expandable["capacity_bytes"] * 9 // 10, expandable["at_least_bytes"] - 1:
            assert runs.failed_step(seed, EXPANDABLE, less) is not None


def test_a_shortfall_is_for_the_whole_run(runs, healthy):
    exact = 0
    for seed, trace in healthy:
        capacity = seeded.workload(seed)[1] // 2 // MIB * MIB
        for result in whatif(trace, f"--capacity={capacity}")["results"][:2]:
            conf, short = result["conf"], -result["margin_bytes"]
            slack = 1 if result["may_lack_more"] else short // 50
            assert runs.failed_step(seed, conf, capacity + short - slack) is not None
            if not result["may_lack_more"]:
                assert runs.failed_step(seed, conf, capacity + short + slack) is None
                exact += 1
    print(f"{exact} of {2 * len(healthy)} shortfalls are whole, and the rest say at least")
    assert exact >= len(healthy) // 2


def test_counts_and_margins_are_pytorchs_own(runs):
    margins, free = [], []
    for seed, trace, failed in runs.failures(8, FIRST_SEED):
        capacity = seeded.workload(seed)[1]
        count = runs.result("counters", "", capacity, seed=seed, last=failed)["allocations"]
        assert f"puts all {count} blocks where" in cutrace("whatif", trace, "--conf=default").stdout
        (result,) = whatif(trace, f"--conf={EXPANDABLE}")["results"]
        if gets_past(result):
            counters = runs.result("counters", EXPANDABLE, capacity, seed=seed, last=failed)
            margins.append(result["left_after_request_bytes"])
            free.append(counters["free"])
    assert len(margins) >= 6 and margins == free
