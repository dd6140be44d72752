"""What a ring that has gone round many times must still know."""

from support.harness import MIB, cutrace, moment, sample
from support.workloads import assert_layout_matches, assert_totals_match, sites_through, total

LAPS = sample(5, 100)


def test_weights_and_an_early_peak_outlive_the_ring(run):
    traced = run("long_run.py", f"wrap:{LAPS}", CUTRACE_SIZE="1M", timeout=3600)
    peak, end = traced.point("peak"), traced.point("end")
    (trace,) = traced.job.traces()
    assert trace.stat().st_size <= MIB
    assert len(end["lap_starts"]) > LAPS
    early = moment(traced.process, peak["time"])
    assert "holds blocks only from" in cutrace("report", trace, "--at", early, status=2).stderr

    device = traced.device_at(end)
    assert traced.process["exact"] and traced.process["events"] > end["allocations"]
    assert_totals_match(device, end)
    assert_layout_matches(device, end)
    for sites in (device["live_sites"], device["peak_sites"]):
        weights = sites_through(sites, "long_run.py", peak["weights_at"])
        assert total(weights) == peak["weights"]
        assert {site["operator"] for site in weights} == {"aten::empty"}

    assert device["peak_allocated_bytes"] == peak["allocated"]
    assert device["peak_time"] <= float(early)
    assert total(sites_through(device["peak_sites"], "long_run.py", peak["spike_at"])) == 600 * MIB
    at_peak = traced.job.process("--blocks", "--at", "peak")["devices"][0]
    assert_layout_matches(at_peak, peak)
    assert max(row["allocated_bytes"] for row in traced.job.timeline()) == peak["allocated"]


def test_blocks_too_many_for_a_checkpoint_fold_into_exact_sites(run):
    traced = run("long_run.py", "wrap:2:300000", CUTRACE_SIZE="1M")
    peak, crowd, end = traced.points
    device = traced.device_at(end)
    assert any("only for totals by site" in note for note in traced.process["notes"])
    assert (device["stranded_bytes"], device["segments"]) == (None, None)
    assert traced.process["exact"]
    assert_totals_match(device, end)
    for sites, when in ((device["peak_sites"], "before"), (device["live_sites"], "after")):
        assert total(sites_through(sites, "long_run.py", crowd["line"])) == crowd[when]
        assert total(sites_through(sites, "long_run.py", peak["weights_at"])) == peak["weights"]
