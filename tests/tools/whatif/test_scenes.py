"""What whatif says of jobs whose arithmetic is plain, and what it admits that it cannot know.

The GPU has 2048 MiB, of which the context takes 300.
"""

import pytest
from support import seeded
from support.diff_output import diff_json, only_device
from support.harness import MIB, cutrace
from support.reruns import advice, answers, whatif

ROOM = 2048 - 300
EXPANDABLE, SPLIT = "expandable_segments:True", "max_split_size_mb:128"


def results(trace, *options):
    return {result["conf"]: result for result in whatif(trace, *options)["results"]}


def has_note(trace, text):
    return any(text in note for note in whatif(trace)["notes"])


def assert_uncertain(trace, reason):
    result = results(trace)[EXPANDABLE]
    assert (result["fits"], result["margin_bytes"], result["advised"]) == (None, None, False)
    assert reason in result["reason"]


@pytest.fixture(scope="module")
def fragmented(runs):
    trace, fitted = runs.play("fragmented")
    assert not fitted
    return trace


def test_margins(runs, fragmented):
    found = results(fragmented)
    assert {conf: (r["fits"], r["margin_bytes"] / MIB) for conf, r in found.items()} == {
        "": (False, ROOM - 1000 - 1200),
        EXPANDABLE: (True, ROOM - 1220),
        "max_split_size_mb:512": (True, ROOM - 20 - 1200),
        SPLIT: (True, ROOM - 20 - 1200),
        "roundup_power2_divisions:4": (False, ROOM - 1024 - 1280),
    }
    assert runs.result("fragmented", EXPANDABLE) and runs.result("fragmented", SPLIT)


def test_the_text(fragmented):
    text = cutrace("whatif", fragmented).stdout
    assert "PyTorch's request for 1.17 GiB failed" in text
    assert f"  fits          {EXPANDABLE}\n                528.00 MiB to spare" in text
    assert "  does not fit  default settings\n                at least 452.00 MiB short" in text
    assert f"Try: export PYTORCH_CUDA_ALLOC_CONF='{EXPANDABLE}'" in text
    assert "Nothing is known past the failed request" in text
    assert "simulated device" in text


def test_capacities(fragmented):
    plain, expandable = [s["capacity_bytes"] / MIB for s in whatif(fragmented)["smallest"]]
    assert 2500 <= plain <= 2525 and 1520 <= expandable <= 1535
    assert answers(fragmented, "", EXPANDABLE, capacity="3G") == [True, True]
    assert answers(fragmented, "", EXPANDABLE, capacity="2500M") == [None, True]
    assert answers(fragmented, "", EXPANDABLE, capacity="1M") == [False, False]
    early = results(fragmented, "--capacity=1280M")[""]
    assert early["fits"] is False and early["margin_bytes"] == (1280 - 300 - 2200) * MIB


def test_a_larger_gpu_that_is_enough_gets_no_setting(fragmented):
    assert "Try" not in cutrace("whatif", fragmented, "--capacity=3G").stdout
    assert "Try, on 2.15 GiB: export" in cutrace("whatif", fragmented, "--capacity=2200M").stdout


def test_the_advice_for_a_report(runs, fragmented):
    kind, margins = advice(fragmented)
    assert (kind, list(margins)) == ("fits", [EXPANDABLE, "max_split_size_mb:512", SPLIT])
    assert set(margins.values()) == {(ROOM - 1220) * MIB}
    assert advice(runs.play("too_large")[0]) == ("does-not-fit", {})
    assert advice(runs.play("inside_a_graph")[0]) == ("uncertain", {})
    assert advice(runs.play("starved_library")[0]) == ("not-tried", {})


def test_a_job_that_went_on(runs, fragmented):
    assert has_note(runs.play("going_on")[0], "went on after that request")
    assert not has_note(fragmented, "went on")


def test_a_fraction(fragmented):
    fractions = [f"{EXPANDABLE},per_process_memory_fraction:{share}" for share in (0.5, 0.7)]
    assert answers(fragmented, *fractions) == [False, True]
    collecting = ",garbage_collection_threshold:0.6"
    assert answers(fragmented, SPLIT + collecting, fractions[1] + collecting) == [True, None]


def test_rounding_is_never_advised(fragmented):
    (result,) = results(fragmented, f"--conf={SPLIT},roundup_power2_divisions:4").values()
    assert result["fits"] and not result["advised"] and "only a rerun" in result["reason"]
    assert "Try:" not in cutrace("whatif", fragmented, f"--conf={result['conf']}").stdout


def test_no_setting_helps_tensors_that_are_too_large(runs):
    trace, _ = runs.play("too_large")
    found = results(trace)
    assert [result["fits"] for result in found.values()] == [False] * 5
    assert "even with no byte idle" in found[EXPANDABLE]["reason"]
    assert "Try:" not in cutrace("whatif", trace).stdout


def test_a_run_with_no_oom(runs):
    trace, fitted = runs.play("fragmented", capacity=4096 * MIB)
    recorded = results(trace)[""]
    assert fitted and recorded["fits"] and recorded["as_recorded"]
    assert recorded["margin_bytes"] == (4096 - 300 - 2200) * MIB
    assert answers(trace, "", EXPANDABLE, capacity="2G") == [False, True]
    assert has_note(trace, "past the end of the trace")
    short = results(trace, "--capacity=1G")[""]  # the first request alone is 276 MiB too much
    assert (short["margin_bytes"], short["may_lack_more"]) == ((1024 - 300 - 2200) * MIB, False)


def test_a_fraction_that_the_program_set(runs):
    trace, fitted = runs.play("fragmented", capacity=4096 * MIB, fraction=0.4)
    found = results(trace)
    assert not fitted and found["per_process_memory_fraction:1"]["fits"]
    assert has_note(trace, "allowed between 1000.00 MiB and 2.15 GiB")
    assert found[EXPANDABLE]["fits"] is None  # it needs 1220 MiB


def test_a_library_that_the_cache_starves(runs):
    trace, fitted = runs.play("starved_library")
    assert not fitted and runs.result("starved_library", EXPANDABLE) is True
    assert answers(trace, "", EXPANDABLE) == [False, True]
    assert results(trace)[EXPANDABLE]["margin_bytes"] == (ROOM - 622 - 600) * MIB


def test_a_limit_on_the_process_says_nothing_of_the_gpus_size(runs):
    limit = {"CUSIM_PROCESS_LIMIT": "2G"}
    trace, fitted = runs.play("too_large", capacity=8192 * MIB, environment=limit)
    assert not fitted and not runs.result("too_large", capacity=16384 * MIB, environment=limit)
    assert answers(trace, "default", capacity="16G") == [None]


def test_an_earlier_failure(runs):
    trace, _ = runs.play("failed_twice")
    assert whatif(trace)["requested_bytes"] == 1200 * MIB
    assert answers(trace, EXPANDABLE) == [True]
    assert has_note(trace, "1 earlier failed request")


def test_the_stream_of_the_failed_request(runs):
    trace, _ = runs.play("on_two_streams")
    assert answers(trace, EXPANDABLE) == [runs.result("on_two_streams", EXPANDABLE)] == [True]
    assert not has_note(trace, "does not name the failed request's stream")


def test_the_size_asked_for_is_replayed_and_not_the_block(runs):
    trace, reserved = runs.play("with_spare_tails")
    in_pages = runs.result("with_spare_tails", EXPANDABLE)
    assert (reserved, in_pages) == (800 * MIB, 780 * MIB)
    (result,) = results(trace, f"--conf={EXPANDABLE}").values()
    assert result["margin_bytes"] == ROOM * MIB - in_pages


def test_the_peak_reserved_is_pytorchs_own(runs):
    trace, reserved = runs.play("with_spare_tails")
    plain, expandable = whatif(trace)["results"][:2]
    assert plain["peak_reserved_bytes"] == reserved
    assert expandable["peak_reserved_bytes"] == runs.result("with_spare_tails", EXPANDABLE)


def test_graph_pools(runs):
    small, _ = runs.play("beside_a_graph", pool=50)
    assert runs.result("beside_a_graph", EXPANDABLE, pool=50)
    assert answers(small, EXPANDABLE) == [True] and has_note(small, "private pools")
    assert_uncertain(runs.play("beside_a_graph", pool=400)[0], "private pools")
    assert_uncertain(runs.play("inside_a_graph")[0], "during the capture")


def test_a_trace_that_the_model_cannot_rebuild(runs):
    trace, _ = runs.play("beside_a_private_pool")
    assert_uncertain(trace, "does not rebuild the recorded segments")
    assert [s["capacity_bytes"] for s in whatif(trace)["smallest"]] == [None, None]


def test_a_wrapped_ring_keeps_its_fragmentation(runs):
    trace, _ = runs.play("fragmented", wrap=True)
    assert whatif(trace)["wrapped"] and has_note(trace, "holds events only from")
    assert answers(trace, "", EXPANDABLE, SPLIT) == [False, True, None]
    # With its blocks allocated again it would fit, and really it does not.
    assert answers(trace, "", capacity="2200M") == [None]
    assert answers(trace, "roundup_power2_divisions:4") == [None]


def test_a_peak_that_the_ring_has_lost(runs):
    trace, _ = runs.play("early_peak")
    result = results(trace, "--capacity=1G")[""]
    assert result["fits"] is False and result["may_lack_more"]
    assert (1499 - 1024) * MIB <= -result["margin_bytes"] <= (1800 - 1024) * MIB
    assert answers(trace, "", capacity="1600M") == [None]
    assert results(trace)[""]["margin_bytes"] <= (2048 - 1500) * MIB
    assert all(s["capacity_bytes"] >= 1800 * MIB for s in whatif(trace)["smallest"])


def test_a_failure_that_the_ring_has_lost(runs):
    assert_uncertain(runs.play("fragmented", wrap_after=True)[0], "no longer holds")


def test_a_folded_ring_still_knows_what_cannot_fit(runs):
    trace, _ = runs.play("too_large", crowd=300000)
    assert not whatif(trace)["rebuilt"]
    assert answers(trace, EXPANDABLE) == [False]
    result = results(trace, "--capacity=8G")[EXPANDABLE]
    assert result["fits"] is None and "only for totals by site" in result["reason"]


@pytest.mark.parametrize(("part", "reason"), [("tensor", "no tensor layer"), ("driver", "=driver")])
def test_a_layer_that_is_off(runs, part, reason):
    assert_uncertain(runs.play("fragmented", environment={"CUTRACE_OFF": part})[0], reason)


def test_a_snapshot_and_a_bundle_answer_as_the_trace_does(runs, tmp_path):
    trace, _ = runs.play("with_snapshot", of="fragmented")
    snapshot, bundle = trace.with_suffix(".pickle"), tmp_path / "oom.zip"
    cutrace("bundle", trace, "-o", bundle)
    for path, capacity in (snapshot, ROOM), (bundle, 2048):
        result = results(path)[EXPANDABLE]
        assert (result["fits"], result["margin_bytes"]) == (True, (ROOM - 1220) * MIB)
        assert result["capacity_bytes"] == capacity * MIB
        compared = diff_json(trace, path)
        assert {row["growth_bytes"] for row in only_device(compared)["sites"]} == {0}
        assert compared["processes"][0]["changes"] == []
    assert answers(snapshot, f"{EXPANDABLE},per_process_memory_fraction:0.9") == [None]
    assert only_device(diff_json(trace, snapshot))["other_sites"] is None
    assert "smallest GPU" not in cutrace("whatif", snapshot).stdout


def test_a_flush_in_a_snapshot_is_not_taken_for_empty_cache(runs):
    """PyTorch fails on this one under `conf` too, but a replay with the same flushes fits."""
    seed, conf = 2005, "max_split_size_mb:512"
    capacity = seeded.workload(seed)[1]
    trace, failed = runs.play("with_snapshot", "", capacity, of="workload", seed=seed)
    assert failed is not None
    assert answers(trace.with_suffix(".pickle"), conf) != [True]


def test_a_trace_that_is_cut_short_never_says_fits_wrongly(fragmented, tmp_path):
    (trace,) = fragmented.glob("*.cutrace")
    content = trace.read_bytes()
    for length in range(4096, len(content), len(content) // 7):
        (tmp_path / "cut.cutrace").write_bytes(content[:length])
        found = whatif(tmp_path / "cut.cutrace", "--conf=default")
        assert found["requested_bytes"] is None or found["results"][0]["fits"] is not True
