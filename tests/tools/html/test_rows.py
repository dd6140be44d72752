"""The data behind the timeline, against the independent reader and against the text report."""

import gzip
import itertools
import json
import subprocess
from collections import Counter
from types import SimpleNamespace

import pytest
from support.format_reader import BATCH, Trace
from support.format_totals import State
from support.harness import BUILD, TESTS, cutrace
from support.recordings import RECORDED, unpack
from tools.html.packs import (
    END,
    OOM,
    PEAK,
    bands_at,
    last_row_with,
    main_device,
    processes_in,
    records_at,
)

# Between them they have nearly every kind of use, and a search that corrects the OOM's uses.
SCENES = (
    "leak.list",
    "trainer.adamw",
    "unsharded.no-sync",
    "kv-cache.generation",
    "weight-copies.recast",
    "dominant-buffer.not-weight",
)
SMALL_PAGE, SAMPLED_ROWS = 500_000, 8


def page_of(trace):
    (process,) = processes_in(cutrace("report", trace, "--html", "-").stdout)
    return process


def small_page_of(trace):
    """So small that a run of a few thousand events is thinned."""
    command = [BUILD / "page/sized", trace, str(SMALL_PAGE)]
    (process,) = processes_in(subprocess.check_output(command, text=True))
    return process


def recorded(name, folder):
    return min(unpack(RECORDED / "causes" / f"{name}.tar.xz", folder).glob("*.cutrace"))


@pytest.fixture(scope="module", params=SCENES)
def run(request, tmp_path_factory):
    trace = recorded(request.param, tmp_path_factory.mktemp("rows"))
    process = small_page_of(trace)
    device = main_device(process)
    return SimpleNamespace(trace=trace, process=process, device=device, rows=device["rows"])


def some_of(items):
    return items[len(items) // (2 * SAMPLED_ROWS) :: len(items) // SAMPLED_ROWS + 1]


def states_of(path):
    """The independent reader's state after each event, with the event's time."""
    trace, state = Trace(path.read_bytes()), State()
    batches = [trace.read(chunk) for chunk in trace.chunks if chunk.type == BATCH]
    for event in itertools.chain(*batches, trace.tail()):
        state.apply(event)
        yield event.time, state


def lines_of(trace):
    """By stack, from the whole page, which has room to name more of them."""
    names = page_of(trace)["names"]
    sites = [head + context for _, head, _, _, context, *_ in names["sites"]]
    return {
        stack: sites[i] for stack, i in zip(names["stackIds"], names["stackSites"], strict=True)
    }


def test_each_row_is_a_state_that_the_device_was_in_with_its_lines(run):
    index, stackings, line_of = run.device["index"], run.device["stackings"], lines_of(run.trace)
    columns = (run.rows[name] for name in ("time", "allocated", "reserved", "flags"))
    unmet = {
        tuple(state): row
        for row, (*state, flags) in enumerate(zip(*columns, strict=True))
        if not flags & END
    }
    sampled, checked = set(some_of(sorted(unmet.values()))), set()
    for time, state in states_of(run.trace):
        key = (time, *state.totals(index))
        row = unmet.pop(key, None)
        live = (
            [block for block in state.tensors.values() if block.device == index]
            if row in sampled
            else []
        )
        # The page names only the stacks of its moments.
        if not live or any(block.stack not in line_of for block in live):
            continue
        checked.add(row)
        for band in stackings["site"]:
            sizes = [block.size for block in live if line_of[block.stack] == band["name"]]
            assert band["bytes"][row] == sum(sizes)
    assert not unmet and checked


def test_uses_sum_to_allocated_and_no_stacking_exceeds_it(run):
    for row, allocated in enumerate(run.rows["allocated"]):
        assert bands_at(run.device, "use", row).total() == allocated
        assert bands_at(run.device, "module", row).total() <= allocated
        assert bands_at(run.device, "site", row).total() <= allocated


def test_the_blocks_of_a_moment_sum_to_its_bands(run):
    history = run.device["blockHistory"]
    moments = [row for row, moment in enumerate(run.rows["moment"]) if moment is not None]
    for row in [*some_of(moments), *(row for row in moments if run.rows["flags"][row])]:
        sums = Counter()
        for i in records_at(run.device, row):
            sums[history["use"][i]] += history["size"][i]
        del sums[None]
        assert sums == bands_at(run.device, "use", row, "kind")


def summed(rows, key):
    sums = Counter()
    for row in rows:
        sums[row[key]] += row["bytes"]
    return sums


def assert_agrees(run, row, kinds, modules):
    uses = bands_at(run.device, "use", row, "kind")
    keys = [key for key, _, _ in run.process["kinds"]]
    assert {keys[kind]: size for kind, size in uses.items()} == summed(kinds, "kind")
    shown, wanted = bands_at(run.device, "module", row), summed(modules, "module")
    assert shown.total() == wanted.total()
    del shown["other modules"]
    assert shown.items() <= wanted.items()


def report_at(run, moment):
    output = cutrace("report", run.trace, "--json", "--at", moment).stdout
    (process,) = json.loads(output)["processes"]
    index = run.device["index"]
    return process, next(device for device in process["devices"] if device["index"] == index)


def test_the_oom_the_peak_and_the_end_have_the_reports_uses_and_modules(run):
    process, device = report_at(run, "end")
    for flag, name in ((PEAK, "peak"), (END, "live")):
        row = last_row_with(run.device, flag)
        assert_agrees(run, row, device[f"{name}_kinds"], device[f"{name}_modules"])
    oom = process["oom"]
    assert_agrees(run, last_row_with(run.device, OOM), oom["kinds"], oom["modules"])


def test_other_rows_have_those_of_a_report_at_their_time(run):
    times, flags = run.rows["time"], run.rows["flags"]
    alone = [row for row in range(len(times) - 1) if times[row] < times[row + 1] and not flags[row]]
    compared = 0
    for row in some_of(alone):
        _, device = report_at(run, f"{times[row] / 1e6:.6f}")
        if device["live_bytes"] == run.rows["allocated"][row]:  # no later event has the same time
            assert_agrees(run, row, device["live_kinds"], device["live_modules"])
            compared += 1
    assert compared


def test_the_search_at_the_oom_is_listed_with_the_time_of_its_findings(run):
    failed = run.rows["time"][last_row_with(run.device, OOM)]
    (search,) = [search for search in run.process["searches"] if search["failure"] == failed]
    assert search["state"] == run.process["report"]["oom"]["holder_search"]
    assert (search["time"] in run.device["findings"]["time"]) == (search["state"] == "complete")


def test_a_trace_whose_report_has_no_uses_is_not_stacked_by_them(tmp_path):
    trace = tmp_path / "old.cutrace"
    trace.write_bytes(
        gzip.decompress((TESTS / "fixtures/format-1/torch-oom.cutrace.gz").read_bytes())
    )
    process = page_of(trace)
    device = main_device(process)
    assert not process["report"]["oom"]["uses"] and not device["stackings"]["use"]
    assert set(device["blockHistory"]["use"]) == {None} and device["stackings"]["site"]


def test_with_many_live_blocks_few_rows_are_moments_and_all_are_still_split(job):
    live, stacks = 30_000, 4
    job.run(BUILD / "bench/synthetic", live, 200_000, stacks, 1, CUSIM_CAPACITY="1024G")
    device = main_device(page_of(job.out))
    rows = device["rows"]
    assert 10 < device["blockHistory"]["moments"] < len(rows["time"]) / 2
    for row, allocated in enumerate(rows["allocated"]):
        assert bands_at(device, "site", row).total() == allocated
        assert bands_at(device, "use", row).total() == allocated
    # By the second half steps are known. The blocks that stay are all that the end has. Only the
    # steps' peaks are compared, since a step's last frees may share a microsecond with the next.
    levels = rows["allocated"]
    later = range(len(levels) // 2, len(levels) - 1)
    peaks = [row for row in later if levels[row - 1] < levels[row] > levels[row + 1]]
    assert peaks
    for row in peaks:
        uses = {"other tensors": levels[-1], "temporaries": levels[row] - levels[-1]}
        assert bands_at(device, "use", row) == uses
    assert not device["stackings"]["module"]
