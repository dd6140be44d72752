"""PyTorch's snapshots as input: real ones of each layout, and histories with known answers."""

import json
import pickle
import pickletools
import random
import zipfile

import pytest
from support.harness import MIB, cutrace, sample
from support.snapshot_output import (
    BASE,
    FIXTURES,
    GAPS,
    NO_CLOCK,
    NO_HISTORY,
    ROUGH_SIZES,
    assert_ends_as_counted,
    assert_peaks_as_counted,
    entry,
    frames,
    report,
    save,
    says,
    segment,
)

COUNTERS = json.loads((FIXTURES / "counters.json").read_text())


def fixture(name):
    return FIXTURES / f"{name}.pickle"


def loaded(name):
    return pickle.loads(fixture(name).read_bytes())


def freed(offset, size, **fields):
    return [
        entry(action, offset, size, **fields) for action in ("free_requested", "free_completed")
    ]


def peak(process):
    return process["devices"][0]["peak_allocated_bytes"] / MIB


@pytest.mark.parametrize("name", COUNTERS)
def test_totals_are_pytorchs(name):
    process = report(fixture(name))
    assert_ends_as_counted(process, COUNTERS[name], "expandable" in name)
    if not name.endswith(("brief", "still")):
        assert_peaks_as_counted(process, COUNTERS[name])
    assert says(process, "came from a PyTorch snapshot")
    assert says(process, NO_HISTORY) == name.endswith("still")
    assert says(process, NO_CLOCK) == name.startswith(("2.0-", "2.1-"))
    assert (process["pid"], process["host"], process["ended"]) == (None, None, "unknown")
    assert {device["other_bytes"] for device in process["devices"]} == {None}


@pytest.mark.parametrize("name", ["2.0-fragmented", "2.16-fragmented"])
def test_an_oom_names_its_request_and_what_pins_the_segment(name):
    (oom,) = [e for e in loaded(name)["device_traces"][0] if e["action"] == "oom"]
    (pin,) = [e for e in loaded(name)["device_traces"][0] if e["action"] == "alloc"][-1:]
    shown = report(fixture(name))["oom"]
    assert (shown["requested_bytes"], shown["free_bytes"]) == (oom["size"], oom["device_free"])
    assert [f["line"] for f in shown["stack"]] == [f["line"] for f in oom["frames"]]
    (site,) = shown["sites"]
    assert [f["line"] for f in site["stack"]] == [f["line"] for f in pin["frames"]]
    text = cutrace("report", fixture(name)).stdout
    assert "came from a PyTorch snapshot" in " ".join(text.split())
    assert "GPU OUT OF MEMORY" in text
    assert "pid 0" not in text
    assert "killed" not in text


def test_whatif_cures_the_fragmentation():
    answer = cutrace("whatif", fixture("2.16-fragmented"), "--json").stdout
    fits = {result["conf"]: result["fits"] for result in json.loads(answer)["results"]}
    assert fits["expandable_segments:True"] is True
    assert fits[""] is False


def test_timeline_and_diff_read_snapshots():
    rows = json.loads(cutrace("timeline", fixture("2.16-graph"), "--json").stdout)["rows"]
    before, after = COUNTERS["2.16-graph"][0], COUNTERS["2.16-fragmented"][0]
    assert max(row["allocated_bytes"] for row in rows) == before["peak_allocated"]
    assert rows[-1]["allocated_bytes"] == before["allocated"]
    text = cutrace("diff", fixture("2.16-graph"), fixture("2.16-fragmented")).stdout
    assert f"{after['peak_allocated'] - before['peak_allocated']} bytes" in text
    assert "the same run" not in text


def test_a_wrapped_timeline_starts_from_what_was_there(tmp_path):
    path = save(tmp_path / "s.pickle", [segment(4, 6, 8, -2)], [entry("alloc", 10, 8)])
    rows = json.loads(cutrace("timeline", path, "--json").stdout)["rows"]
    assert {row["allocated_bytes"] / MIB for row in rows} == {10, 18}


def test_native_frames_name_the_operator_and_the_node():
    text = cutrace("report", fixture("2.6-native")).stdout
    assert "native -> aten::ones" in text
    assert "ExpBackward0 -> aten::mul" in text
    assert "unwind" not in text


@pytest.mark.parametrize("protocol", [2, 3, 4, 5])
def test_every_protocol_reads_alike(tmp_path, protocol):
    snapshot = loaded("2.16-graph")
    extras = [1.5, -1, 1 << 80, -(1 << 40), None, (), (1, 2, 3, 4), "x" * 300]
    extras += [b"bytes"] * (protocol >= 3) + [{1}, frozenset({2})] * (protocol >= 4)
    snapshot["extras"] = extras + [bytearray(b"array")] * (protocol >= 5)
    snapshot["extras"].append(snapshot)  # a cycle
    data = pickle.dumps(snapshot, protocol)
    for variant in (data, pickletools.optimize(data), data + b"\n"):
        (tmp_path / "any name").write_bytes(variant)
        assert_peaks_as_counted(report(tmp_path / "any name"), COUNTERS["2.16-graph"])


def test_the_segments_alone_are_a_snapshot(tmp_path):
    """That is what torch.cuda.memory_snapshot() gives."""
    (tmp_path / "s.pkl").write_bytes(pickle.dumps(loaded("2.16-still")["segments"]))
    assert_ends_as_counted(report(tmp_path / "s.pkl"), COUNTERS["2.16-still"])


@pytest.mark.parametrize("pattern", ["rank{}_memory.pickle", "Snap-Rank-{}.pkl"])
def test_ranks_in_a_folder_or_a_zip_are_one_job(tmp_path, pattern):
    with zipfile.ZipFile(tmp_path / "all.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        for rank in (0, 1, 10):
            path = save(tmp_path / "job" / pattern.format(rank), [segment(rank + 2)])
            archive.write(path, path.name)
    for source in (tmp_path / "job", tmp_path / "all.zip"):
        processes = json.loads(cutrace("report", source, "--json").stdout)["processes"]
        assert [(p["rank"], peak(p)) for p in processes] == [(0, 2), (1, 3), (10, 12)]


@pytest.mark.parametrize(
    ("asked", "block"), [(18.5, 18.5), (19, 20), (19.5, 20), (18.5 - 100 / MIB, 18.5)]
)
def test_a_freed_block_had_the_tail_that_was_too_small_to_split(tmp_path, asked, block):
    history = [entry("segment_alloc", 0, 20), entry("alloc", 0, asked), *freed(0, asked)]
    process = report(save(tmp_path / "s.pickle", [segment(-20)], history))
    assert (peak(process), process["exact"]) == (block, True)


def test_an_old_block_is_measured_by_its_neighbour_or_said_to_be_rough(tmp_path):
    alone = report(save(tmp_path / "a.pickle", [segment(-20)], freed(0, 5)))
    assert (peak(alone), alone["exact"], says(alone, ROUGH_SIZES)) == (5, False, True)
    history = [entry("alloc", 5.5, 3), *freed(0, 5)]
    met = report(save(tmp_path / "b.pickle", [segment(-5.5, 3, -11.5)], history))
    assert (peak(met), met["exact"]) == (8.5, True)
    hemmed = report(save(tmp_path / "c.pickle", [segment(-5.5, 14.5)], freed(0, 5)))
    assert (peak(hemmed), hemmed["exact"]) == (20, True)


def test_an_old_block_is_not_blamed_on_the_line_that_freed_it(tmp_path):
    path = save(tmp_path / "s.pickle", [segment(-20)], freed(0, 20, frames=frames()))
    assert [site["stack"] for site in report(path)["devices"][0]["peak_sites"]] == [[]]


def test_frees_name_the_site_where_they_all_repeat_their_allocations_frames(tmp_path):
    """PyTorch does that with context="alloc"."""
    history = freed(0, 20, frames=frames(line=99))
    for line in range(1, 21):
        stack = frames(line=line)
        history += [entry("alloc", 0, 2, frames=stack), *freed(0, 2, frames=stack)]
    process = report(save(tmp_path / "s.pickle", [segment(-20)], history))
    assert [site["stack"][0]["line"] for site in process["devices"][0]["peak_sites"]] == [99]


@pytest.mark.parametrize(("next_action", "ooms"), [("alloc", 0), ("free_requested", 1)])
def test_an_oom_for_a_convolutions_workspace_is_final_only_if_it_unwinds(
    tmp_path, next_action, ooms
):
    stack = frames("??", "at::native::raw_cudnn_convolution_forward_out(at::Tensor&)", 0) + frames()
    history = [entry("alloc", 0, 4), entry("oom", 0, 999, frames=stack, device_free=0)]
    history += [entry("alloc", 4, 2)] if next_action == "alloc" else freed(0, 4)
    end = segment(4, 2, -14) if next_action == "alloc" else segment(-20)
    assert report(save(tmp_path / "s.pickle", [end], history))["oom_count"] == ooms


@pytest.mark.parametrize("skipped", ["free_requested", "free_completed"])
def test_one_of_the_two_frees_is_enough(tmp_path, skipped):
    snapshot = loaded("2.16-graph")
    kept = [e for e in snapshot["device_traces"][0] if e["action"] != skipped]
    process = report(save(tmp_path / "s.pickle", snapshot["segments"], kept))
    assert_peaks_as_counted(process, COUNTERS["2.16-graph"])
    assert process["exact"]


def test_a_history_with_holes_still_ends_right(tmp_path):
    gaps = 0
    for seed in range(sample(24, 600)):
        chance = random.Random(seed)
        name = chance.choice(["2.6-roundup-brief", "2.16-expandable-brief", "2.16-graph"])
        snapshot = loaded(name)
        history = [e for e in snapshot["device_traces"][0] if chance.random() < 0.8]
        if seed % 3 == 0:
            chance.shuffle(history)
        process = report(save(tmp_path / "s.pickle", snapshot["segments"], history))
        assert_ends_as_counted(process, COUNTERS[name], "expandable" in name)
        gaps += says(process, GAPS)
    assert gaps >= 12


def test_an_address_may_pass_between_devices_that_have_no_clock(tmp_path):
    churn = [step for _ in range(3) for step in (entry("alloc", 0, 20), *freed(0, 20))]
    first = [entry("segment_alloc", 0, 20), *churn, entry("segment_free", 0, 20)]
    second = [entry("segment_alloc", 0, 30), entry("alloc", 0, 30)]
    process = report(save(tmp_path / "s.pickle", [segment(30, device=1)], first, second))
    assert [d["peak_allocated_bytes"] / MIB for d in process["devices"]] == [20, 30]
    assert process["exact"]


def test_unmapped_small_pages_are_not_taken_for_one_large_page(tmp_path):
    history = [*freed(4, 0.5), entry("segment_unmap", 0, 20)]
    path = save(tmp_path / "s.pickle", [segment(2, address=BASE * 2)], history)
    (device,) = report(path, "--at", "0")["devices"]
    assert (device["reserved_bytes"] / MIB, device["stranded_bytes"] / MIB) == (22, 1.5)
