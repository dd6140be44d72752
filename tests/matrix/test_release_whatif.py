"""The allocator's model against each release's own allocator."""

import pytest
from support.harness import BUILD, MIB, sample
from support.reruns import Players, Score, answers, gets_past, whatif

EXPANDABLE, SPLIT = "expandable_segments:True", "max_split_size_mb:128"


@pytest.fixture(scope="module")
def players(tmp_path_factory, release):
    release.need("usage hook")
    if release.has_static_runtime:
        pytest.skip("a static runtime does not start on the simulated device")
    with Players(
        tmp_path_factory.mktemp("players"),
        release.folder / "bin/python",
        CUSIM_STAND_INS=BUILD / "sim/matrix" / release.row,
    ) as players:
        yield players


def test_answers_agree_with_reruns(players, release):
    release.need("OOM hook")
    score = Score()
    for seed, trace, failed in players.failures(sample(12, 40), 200000):
        assert whatif(trace, "--conf=default")["rebuilt"], seed
        for conf in [SPLIT] + [EXPANDABLE] * release.has(EXPANDABLE):
            rerun, step = players.workload(seed, conf, last=failed)
            assert whatif(rerun, "--conf=default")["rebuilt"], (seed, conf)
            score[answers(trace, conf, read=gets_past)[0], step is None] += 1
    assert score.wrong_fits() == 0
    assert score.agreed() >= 0.9 * score.definite() > 0


def test_the_size_asked_for_is_recorded(players, release):
    release.need("request hook")
    trace, _ = players.play("with_spare_tails")
    _, in_pages = players.play("with_spare_tails", EXPANDABLE)
    (result,) = whatif(trace, f"--conf={EXPANDABLE}")["results"]
    assert result["margin_bytes"] == (2048 - 300) * MIB - in_pages


def test_what_a_release_lacks_is_uncertain(players, release):
    trace, fitted = players.play("fragmented")
    split, expandable = whatif(trace, f"--conf={SPLIT}", f"--conf={EXPANDABLE}")["results"]
    assert not fitted
    assert split["fits"] is (True if release.has("OOM hook") else None)
    assert expandable["fits"] is (True if release.has(EXPANDABLE) else None)
    assert release.has(EXPANDABLE) or "has no expandable_segments" in expandable["reason"]
