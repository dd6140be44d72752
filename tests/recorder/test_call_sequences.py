"""Random sequences of every memory call, by every route, against the device's ledger."""

import pytest
from support.format_reader import BATCH, Trace
from support.format_writer import FAILURE
from support.harness import PROGRAMS, moment, sample
from support.sim_ledger import printed_ledgers, without_ledgers

STEPS = 1500
POINTS = sample(100, STEPS)
FAILING_FREES = ",".join(
    f"{function}:{call}:999"
    for function in ("cuMemFree", "cuMemFreeAsync", "cuMemRelease", "cuMemUnmap", "cuArrayDestroy")
    for call in (1, 2, 9, 20)
)

by_route = pytest.mark.parametrize("route", ["linked", "dlsym", "proc-address"])
with_and_without_bypass = pytest.mark.parametrize("bypass", [0, 1], ids=["nested", "bypass"])


def run_both(job, *arguments, **settings):
    """Runs the sequence traced, and checks that the program saw what it sees untraced."""
    command = PROGRAMS / "sequence", *arguments
    settings = {"CUSIM_GPUS": 3, **settings}
    plain, traced = job.run(*command, traced=False, **settings), job.run(*command, **settings)
    assert without_ledgers(traced.stdout) == without_ledgers(plain.stdout)
    return traced


def recorded(process):
    figures = {d["index"]: (d["live_bytes"], d["reserved_bytes"]) for d in process["devices"]}
    figures = {index: pair for index, pair in figures.items() if any(pair)}
    apart = [(process[kind] or {}).get("live_bytes", 0) for kind in ("managed", "pinned_host")]
    return figures, *apart


def held(ledger):
    return (
        {i: (t.allocated, t.reserved) for i, t in enumerate(ledger) if t.reserved},
        sum(t.managed for t in ledger),
        sum(t.pinned + t.registered + t.host_vmm + t.host_pool_used for t in ledger),
    )


def assert_follows_ledger(job, stdout, steps):
    final = job.process("--at", "end")
    ledgers, calls = printed_ledgers(stdout), without_ledgers(stdout)
    assert (final["exact"], final["events_lost"]) == (True, 0), final["notes"]
    assert recorded(final) == held(ledgers[-1][1])
    for step in steps:
        time, ledger = ledgers[step]
        process = job.process("--at", moment(final, time))
        assert recorded(process) == held(ledger), f"step {step}: {calls[step]}"
    return final


def spread():
    return range(5, STEPS, STEPS // POINTS)


@by_route
@with_and_without_bypass
@pytest.mark.parametrize("round_", range(sample(1, 2)))
def test_the_trace_follows_the_ledger(job, route, bypass, round_):
    seed = 100 * round_ + 2 * len(route) + bypass
    result = run_both(job, route, seed, STEPS, CUSIM_RUNTIME_BYPASS=bypass)
    assert result.stderr == ""
    final = assert_follows_ledger(job, result.stdout, spread())
    assert final["oom"] is None


@by_route
@with_and_without_bypass
def test_a_failed_free_is_undone(job, route, bypass):
    result = run_both(job, route, 7, STEPS, CUSIM_RUNTIME_BYPASS=bypass, CUSIM_FAIL=FAILING_FREES)
    failed = [i for i, call in enumerate(without_ledgers(result.stdout)) if " 999 " in call]
    assert len(failed) >= 15
    assert_follows_ledger(job, result.stdout, failed)


@by_route
@with_and_without_bypass
def test_each_failure_on_a_small_card_counts_once(job, route, bypass):
    settings = {"CUSIM_CAPACITY": "120M", "CUSIM_CONTEXT": "0", "CUSIM_RUNTIME_BYPASS": bypass}
    result = run_both(job, route, 11, STEPS, **settings)
    calls = [call.split() for call in without_ledgers(result.stdout)]
    failed = [i for i, call in enumerate(calls) if call[2] == "2" and call[1] != "read_last_error"]
    assert len(failed) >= 15
    final = assert_follows_ledger(job, result.stdout, failed[:: sample(3, 1)])
    trace = Trace(job.traces()[0].read_bytes())
    events = [event for chunk in trace.chunks if chunk.type == BATCH for event in trace.read(chunk)]
    assert sum(event.kind == FAILURE for event in events) == len(failed)
    # By chance, some are followed by what looks like their retry.
    assert len(failed) / 2 < final["oom_count"] <= len(failed) - final["recovered_failures"]


@by_route
@with_and_without_bypass
def test_peaks_equal_the_ledgers(job, route, bypass):
    """With ways that are one call each, the ledger's lines show every state."""
    ways = "runtime", "driver", "runtime_async", "driver_pool", "runtime_array"
    result = run_both(job, route, 3, STEPS, *ways, CUSIM_RUNTIME_BYPASS=bypass)
    history = list(zip(*(ledger for _, ledger in printed_ledgers(result.stdout)), strict=True))
    peaks = [
        (d["peak_allocated_bytes"], d["peak_reserved_bytes"]) for d in job.process()["devices"]
    ]
    assert peaks == [(max(t.allocated for t in h), max(t.reserved for t in h)) for h in history]
