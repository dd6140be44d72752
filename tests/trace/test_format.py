"""The format's page is enough: a reader that follows it agrees with the programs and the CLI."""

import json
import signal
import sys
from collections import Counter
from functools import partial

import pytest
from support.format_reader import BATCH, Cursor, Trace
from support.format_totals import State, assert_agrees_with_report, replay
from support.harness import ALLOCATE, BUILD, GIB, MIB, PROGRAMS, sample
from support.safety import TIB, run_traced, until_kept_up
from support.safety import holds as printed_holds
from support.sim_ledger import printed_ledgers

MANAGED, PINNED = 126, 127
STATUS = {"exit": 0, "kill": -signal.SIGKILL}

by_ending = pytest.mark.parametrize("ending", STATUS)


def open_trace(job):
    (path,) = job.traces()
    return Trace(path.read_bytes())


def checked_state(job, trace, start=None):
    state = replay(trace, start)
    assert_agrees_with_report(state, job.process("--at", "end"))
    return state


def until_wrapped(job, run, count):
    """How much fits in a ring depends on how well the machine's timing compresses."""
    for amount in count, 2 * count, 4 * count:
        result = until_kept_up(job, partial(run, amount))
        if open_trace(job).chunks[0].sequence > 1:
            return amount, result
    pytest.fail("the ring did not wrap")


def last_before_a_batch(trace):
    """An exit and a failure each end with a checkpoint, after which there is little to apply."""
    last_batch = max(chunk.sequence for chunk in trace.chunks if chunk.type == BATCH)
    return [None, *(chunk for chunk in trace.checkpoints if chunk.sequence < last_batch - 2)][-1]


@by_ending
def test_direct_blocks_by_python_line(job, ending):
    steps = ["hold=3", "churn=40", "gpu=1", "hold=20", "hold=7"] + ["kill"] * (ending == "kill")
    job.run(sys.executable, ALLOCATE, *steps, status=STATUS[ending], CUSIM_GPUS=2)
    source = ALLOCATE.read_text().splitlines()
    (line,) = (number for number, text in enumerate(source, 1) if "cuMemAlloc_v2" in text)

    state = checked_state(job, open_trace(job))
    assert (state.exited, state.events) == (ending == "exit", 3 + 2 * 40)
    assert state.live_by_line(0) == {(str(ALLOCATE), line): 3 * MIB}
    assert state.live_by_line(1) == {(str(ALLOCATE), line): 27 * MIB}
    assert [state.devices[index].peak for index in (0, 1)] == [4 * MIB, 27 * MIB]
    assert (state.notes["script"], state.cards[1][0]) == ("allocate.py", 80 * GIB)


@by_ending
def test_tensors_by_python_line(job, ending):
    script = ALLOCATE.with_name("tensors.py")
    run = job.run(sys.executable, script, BUILD / "bench/libc10.so", ending, status=STATUS[ending])
    did = json.loads(run.stdout)

    state = checked_state(job, open_trace(job))
    assert state.live_by_line(0) == {(str(script), line): size for line, size in did["live"]}
    assert (state.devices[0].peak, state.totals(0)[1]) == (did["peak"], did["reserved"])


def test_the_header(job):
    with job.start(PROGRAMS / "marks", RANK=3, WORLD_SIZE=8, CUTRACE_JOB="night") as process:
        process.communicate(timeout=60)
    trace, report = open_trace(job), job.process()
    identity, summary = trace.identity, trace.summary
    assert (identity.pid, identity.rank, identity.world_size) == (process.pid, 3, 8)
    assert (identity.job, identity.job_is_given) == ("night", 1)
    for name in ("host", "start_unix_ns", "start_monotonic_ns"):
        assert getattr(identity, name) == report[name]
    assert (identity.size_limit, identity.queue_size) == (64 * MIB, 0)
    assert len(trace.data) == trace.chunks[-1].offset + trace.chunks[-1].size
    assert (summary.last_chunk, summary.exited) == (trace.chunks[-1].sequence, 1)
    assert (summary.peak_allocated, summary.failures, summary.requested) == (13 * MIB, 1, 1 << 50)


def test_a_checkpoint_keeps_marks_and_the_failure(job):
    job.run(PROGRAMS / "marks")
    trace = open_trace(job)
    saved = trace.read(trace.checkpoints[-1])

    ranges = [(r.name, r.times, r.peak_allocated // MIB) for r in saved.run.ranges]
    assert ranges == [("train", 1, 13), ("forward", 2, 13), ("\\x1b[2Jupdate", 2, 10)]
    assert [(r.depth, r.index) for r in saved.run.open_ranges] == [(1, 0)]
    assert saved.run.steps == checked_state(job, trace).steps == 3
    assert [mark.sample.allocated for mark in saved.run.failures] == [13 * MIB]

    failure, profile = saved.failures[0], saved.failures[0].profile
    assert (failure.ordinal, failure.requested, failure.capacity) == (1, 1 << 50, 80 * GIB)
    assert (profile.step, profile.ranges) == (3, "train > forward")
    assert sorted(site.bytes for site in profile.sites) == [3 * MIB, 10 * MIB]
    intervals = saved.devices[0].intervals
    assert max(interval.highest.allocated for interval in intervals) == 13 * MIB
    assert intervals[-1].end.allocated == 10 * MIB

    events = [e for chunk in trace.chunks if chunk.type == BATCH for e in trace.read(chunk)]
    (payload,) = (Cursor(event.payload) for event in events if event.kind == 10)
    card, (listed,) = payload.read("card"), payload.rest("process")
    assert (card.capacity, card.pid, listed.pid) == (80 * GIB, *[trace.identity.pid] * 2)
    assert listed.bytes == card.capacity - card.free == failure.this_process


def ledger_totals(ledger):
    pinned = sum(t.pinned + t.registered + t.host_vmm + t.host_pool_used for t in ledger)
    return [(t.allocated, t.reserved) for t in ledger], sum(t.managed for t in ledger), pinned


def tables(state):
    kept = state.tensors, state.segments, state.direct, state.handles, state.mappings
    return [{at: (r.device, r.size, r.stack, r.link) for at, r in t.items()} for t in kept]


def test_every_kind_of_driver_event_follows_the_ledger(job):
    functions = "cuMemFree", "cuMemFreeAsync", "cuMemRelease", "cuMemUnmap"
    refused = ",".join(f"{name}:{call}:999" for name in functions for call in (1, 2, 9, 20))
    run = job.run(PROGRAMS / "sequence", "linked", 7, 2000, CUSIM_GPUS=2, CUSIM_FAIL=refused)
    trace, state, kinds = open_trace(job), State(), Counter()
    events = [e for chunk in trace.chunks if chunk.type == BATCH for e in trace.read(chunk)][::-1]

    for time, ledger in printed_ledgers(run.stdout):
        while events and events[-1].time * 1000 <= time - trace.identity.start_monotonic_ns:
            kinds[events[-1].kind] += 1
            state.apply(events.pop())
        apart = state.totals(MANAGED)[0], state.totals(PINNED)[0]
        assert ([state.totals(0), state.totals(1)], *apart) == ledger_totals(ledger)
    assert kinds.keys() >= {3, 4, 5, 6, 7, 8, 16, 17, 20, 21, 29}

    saved = trace.read(trace.checkpoints[-1])
    assert tables(checked_state(job, trace, trace.checkpoints[-1])) == tables(state)
    assert tables(checked_state(job, trace)) == tables(state)
    for index, device in saved.devices.items():
        at_peak = [
            r for number in (2, 3) for r in saved.tables[number] if r.serial == 1
        ] + saved.gone
        assert sum(r.size for r in at_peak if r.device == index) == state.devices[index].peak
        assert device.direct_bytes + device.pool_idle_bytes == state.totals(index)[1]


def run_script(job, *steps, ending="exit"):
    steps += ("die",) * (ending == "kill")
    return run_traced(job, "script", *steps, status=STATUS[ending], CUTRACE_SIZE="1M")


def test_a_wrapped_ring_of_direct_blocks_and_its_tail(job):
    def run(churn):
        return run_script(job, "keep=300", "oom=2", f"churn={churn}", "keep=50", ending="kill")

    churn, result = until_wrapped(job, run, 260000)
    trace, holds = open_trace(job), printed_holds(result.stdout)
    for start in {trace.checkpoints[-1], last_before_a_batch(trace)}:
        state = checked_state(job, trace, start)
        assert (state.totals(0), len(state.direct)) == ((holds, holds), 350)
        assert state.events == 350 + 2 + 2 * churn
    failures = trace.read(trace.checkpoints[-1]).failures
    assert {slot: f.requested for slot, f in failures.items()} == {0: TIB + 1, 1: TIB + 2}


def test_folded_direct_blocks(job):
    run = until_kept_up(job, lambda: run_script(job, "keep=120000", "oom", "churn=3000", "keep=10"))
    trace, holds = open_trace(job), printed_holds(run.stdout)
    folded = [chunk for chunk in trace.checkpoints if trace.read(chunk).tables[7]]
    assert len(folded) >= 2
    for start in folded[0], folded[-1]:
        assert checked_state(job, trace, start).totals(0) == (holds, holds)
    totals = trace.read(folded[-1]).tables[7]
    assert (sum(t.size for t in totals), sum(t.link for t in totals)) == (holds, 120010)


def synthetic_sums(live, steps):
    """What tests/bench/synthetic.c keeps, its peak, and its segments."""
    numbers, random = [], 0
    for _ in range(live + steps):
        random = (random * 6364136223846793005 + 1442695040888963407) % 2**64
        numbers.append(random >> 33)
    kept = sum(512 * (1 + units % 128) for units in numbers[:live])
    lengths = {length % 128 for length in numbers[live:]}
    step = max(sum(512 * (1 + n * (1 + i % 7) % 128) for i in range(1000)) for n in lengths)
    return kept, kept + step, -(-(live + 1000) // 1024) * 64 * MIB


def run_synthetic(job, live, steps):
    return job.run(BUILD / "bench/synthetic", live, 2000 * steps, 50, 1, CUTRACE_SIZE="1M")


def test_a_wrapped_ring_of_tensors(job):
    steps, _ = until_wrapped(job, partial(run_synthetic, job, 2000), 600)
    assert_follows_synthetic(job, 2000, steps, is_folded=False)


def test_folded_tensors(job):
    until_kept_up(job, partial(run_synthetic, job, 300000, 10))
    assert_follows_synthetic(job, 300000, 10, is_folded=True)


def test_a_million_tensors_lose_no_event_and_do_not_fold(job):
    live, steps = 1000000, sample(200, 5000)
    run = job.run(BUILD / "bench/synthetic", live, 2000 * steps, 2000, 1)
    kept, peak, reserved = synthetic_sums(live, steps)
    summary = open_trace(job).summary
    assert summary.events == live + 2000 * steps + reserved // (64 * MIB) + 1, run.stderr
    assert (summary.peak_allocated, summary.loss) == (peak, 0)
    report = job.text("--at", "end")
    assert f"{kept / GIB:.2f} GiB" in report and report.count("Note:") == 1  # a simulated device


def assert_follows_synthetic(job, live, steps, is_folded):
    trace, (kept, peak, reserved) = open_trace(job), synthetic_sums(live, steps)
    saved = trace.read(trace.checkpoints[-1])
    assert bool(saved.tables[7]) == is_folded

    for start in trace.checkpoints[-1], last_before_a_batch(trace):
        state = checked_state(job, trace, start)
        assert (state.totals(0), state.devices[0].peak) == ((kept, reserved), peak)
        by_stack = Counter({stack: size for (_, stack), size in state.devices[0].folded.items()})
        for tensor in state.tensors.values():
            by_stack[tensor.stack] += tensor.size
        sites = saved.failures[0].profile.sites
        assert +by_stack == {site.stack: site.bytes for site in sites}
        assert by_stack.total() == kept
    at_peak = [r for r in saved.tables[0] if r.serial == 1] + saved.gone
    assert sum(r.size for r in at_peak if r.role == 0) == peak
