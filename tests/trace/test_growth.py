"""The format has room to grow: labels, records with more or fewer fields, and a cache to drop."""

import json
import random
import sys

import pytest
from support import format_writer as forge
from support.bundling import (
    bundle,
    every_byte,
    fixture_in,
    processes,
    traces_in,
    without_code_fields,
)
from support.format_reader import BATCH, Cursor, Trace
from support.format_totals import replay
from support.harness import GIB, MIB, ROOT, cutrace

SHAPE, MODULE, LAYER, LATER = 0, 1, 2, 1000
LABELS = {
    1: {SHAPE: [2, 4096, 151936], MODULE: "acme.layers.*.mlp", LAYER: 14},
    2: {LATER: "secret-field", SHAPE: []},
    3: {LAYER: [1, 2], SHAPE: b"\x80", MODULE: "/home/secret/\x1b[2J"},
    4: {LATER: 7},
}
SHOWN = [
    {"shape": [2, 4096, 151936], "module": "acme.layers.*.mlp", "layer": 14},
    {"shape": []},
    {"module": "/home/secret/\\x1b[2J"},
    None,
    None,  # it is not defined
]


def saved(job, data):
    job.out.mkdir(exist_ok=True)
    path = job.out / "forged.cutrace"
    path.write_bytes(data)
    return path


def segment():
    return forge.event(forge.ALLOC, address=GIB, size=GIB, flags=1)


def tensor(place, label, live, kind=forge.TENSOR):
    return forge.event(kind, address=GIB + place * MIB, size=MIB, a=live * MIB, b=GIB, label=label)


@pytest.fixture
def labelled(job):
    definitions = [forge.label(number, fields) for number, fields in LABELS.items()]
    tensors = [tensor(i, i + 1, i + 1) for i in range(len(SHOWN))]
    failure = forge.event(forge.FAILURE, forge.v(0, 0, 1), size=2 * GIB, label=1)
    return saved(job, forge.trace([*definitions, segment(), *tensors, failure]))


def shown_labels(path):
    (process,) = processes(path, "--blocks", "--at", "end")
    (segment,) = process["devices"][0]["segments"]
    return [block.get("label") for block in segment["blocks"] if block["state"] == "allocated"]


def test_json_shows_the_fields_that_are_known_and_well_formed(labelled):
    assert shown_labels(labelled) == SHOWN
    assert processes(labelled)[0]["oom"]["label"] == SHOWN[0]


def test_damaged_and_huge_labels_are_ignored(job):
    def defined(number, payload):
        return forge.event(forge.LABEL, payload, label=number)

    layer = forge.v(LAYER, 1, 7)
    ids = 1, 2, 3, 4, 5, (1 << 20) - 1, 1 << 20
    definitions = [
        forge.label(1, {MODULE: "x" * 253}),  # 256 bytes
        forge.label(2, {MODULE: "x" * 254}),
        defined(3, layer + forge.v(MODULE, 1 << 62) + b"secret"),
        defined(4, b"\xff" * 256),
        defined(5, layer),
        forge.label(5, {MODULE: "secret"}),
        *(defined(number, layer) for number in ids[-2:]),
    ]
    tensors = [tensor(i, number, i + 1) for i, number in enumerate(ids)]
    path = saved(job, forge.trace([*definitions, segment(), *tensors]))
    seven = {"layer": 7}
    expected = [{"module": "x" * 253}, None, seven, None, seven, seven, None]
    zipped, _ = bundle(path, "--no-redact")
    assert shown_labels(path) == shown_labels(zipped) == expected
    assert b"secret" not in every_byte(zipped)


def with_columns(events, *more):
    """One batch, with these columns after the twelve that every batch has."""
    cursor = Cursor(forge.batch([event._replace(label=0) for event in events]))
    columns = [*(cursor.take(length) for length in cursor.read("v*")), *more]
    return forge.v(len(columns), *map(len, columns)) + b"".join(columns)


def test_a_label_column_that_ends_early_is_damage(job):
    events = [segment(), tensor(0, 1, 1), tensor(1, 1, 2), forge.event(forge.EXIT)]
    raw = with_columns(events, forge.label_column(events, "label")[:-1])
    (process,) = processes(saved(job, forge.header() + forge.chunk(1, raw)))
    assert not process["exact"] and process["devices"][0]["live_bytes"] == MIB


def test_later_columns_chunks_events_and_header_fields_are_skipped(job):
    events = [segment(), forge.event(63, b"later"), tensor(0, 0, 1), forge.event(forge.EXIT)]
    header = forge.header(last=bytes(4) + forge.v(1 << 60))
    later = forge.chunk(1, b"later", kind=9) + forge.chunk(
        2, with_columns(events, b"", b"", b"\xff")
    )
    (process,) = processes(saved(job, header + later))
    assert (process["exact"], process["ended"], process["events"]) == (True, "exit", 2)
    assert process["devices"][0]["live_bytes"] == MIB


def test_a_bundle_keeps_labels_and_redacts_their_texts(labelled):
    path, _ = bundle(labelled, "--no-redact")
    assert shown_labels(path) == SHOWN and b"secret-field" not in every_byte(path)

    path, _ = bundle(labelled)
    first, second, third, *rest = shown_labels(path)
    assert [first, second, *rest] == [*SHOWN[:2], None, None] and list(third) == ["module"]
    assert b"secret" not in every_byte(path)
    assert replay(Trace(*traces_in(path))).labels[1] == SHOWN[0]

    path, _ = bundle(labelled, "--hash-names")
    assert shown_labels(path)[0] | {"module": ""} == SHOWN[0] | {"module": ""}
    assert b"acme" not in every_byte(path)


def test_a_bundle_that_drops_old_events_keeps_the_labels_that_they_defined(job):
    chance = random.Random(0)
    definitions = [forge.label(number, {LAYER: number}) for number in (1, 2, 3)]
    noise = [
        [forge.event(forge.SAMPLE, a=chance.getrandbits(63), time=i) for _ in range(8000)]
        for i in range(1, 20)
    ]
    first = [*definitions, segment(), tensor(0, 1, 1)]
    last = [tensor(1, 2, 2)._replace(time=20)]
    path, printed = bundle(saved(job, forge.trace(first, *noise, last)), "--max-size", "1M")
    assert "old events dropped" in printed
    assert shown_labels(path) == [{"layer": 1}, {"layer": 2}]

    trace = Trace(*traces_in(path))
    (checkpoint,) = map(trace.read, trace.checkpoints)
    assert [region.label for region in checkpoint.tables[0]] == [1]
    assert replay(trace, trace.checkpoints[0]).labels.keys() == {1, 2}


@pytest.fixture
def recorded(job):
    """A job with steps, ranges and a failure, which ends with a checkpoint."""
    paths = ROOT / "python", ROOT / "tests/support", ROOT / "tests/programs/python"
    script, path = ROOT / "tests/fixtures/driver_job.py", ":".join(map(str, paths))
    job.run(sys.executable, script, 0, "exit", PYTHONPATH=path, PYTHONDONTWRITEBYTECODE=1)
    (path,) = job.traces()
    return path, Trace(path.read_bytes())


def outputs(path):
    commands = ["report"], ["report", "--json", "--blocks"], ["timeline", "--json"]
    return [cutrace(*command, path).stdout for command in commands]


def test_a_trace_with_no_labels_spends_nothing_on_them(recorded):
    _, trace = recorded
    assert {trace.unpack(chunk)[0] for chunk in trace.chunks if chunk.type == BATCH} == {12}
    assert {trace.read(chunk).counts.get("region", 0) for chunk in trace.checkpoints} == {0}


def test_later_fields_and_sections_are_skipped(recorded):
    path, trace = recorded
    before, met = outputs(path), set()

    def with_more(record, numbers):
        met.add(record)
        known = numbers or [0, 0] * (record == "region")
        return [*known, 1 << 60, 5]

    later = forge.v(99) + forge.texts("a later section") + forge.v(4, 3, 50, 0xFF)
    path.write_bytes(forge.with_other_checkpoints(trace, with_more, more=later))
    assert len(met) == 14 and outputs(path) == before


def test_missing_fields_are_zero_or_unknown(job):
    path, _ = bundle(fixture_in(job, "torch-oom"), "--no-redact")
    (whole,) = processes(path)
    trace = Trace(*traces_in(path))
    assert trace.version == 2 and trace.read(trace.checkpoints[-1]).counts["failure"] == 5

    def with_rounding(record, numbers):
        return [0, 1 + 7 * MIB, 0, 0, 0] if record == "failure" else numbers

    known = processes(saved(job, forge.with_other_checkpoints(trace, with_rounding)))
    unknown = processes(saved(job, forge.with_other_checkpoints(trace, lambda *_: [])))
    assert [p["oom"]["rounding_bytes"] for p in known + unknown] == [7 * MIB, None]
    assert unknown[0]["devices"] == whole["devices"]


def test_a_later_cache_is_dropped_and_the_facts_stay(recorded):
    path, trace = recorded
    (before,) = without_code_fields(processes(path))
    assert before["oom"]["inferred_steps"] and trace.read(trace.checkpoints[-1]).evidence
    path.write_bytes(forge.with_other_checkpoints(trace, cache=b"\xff secret-cache"))

    zipped, _ = bundle(path, "--no-redact")
    assert b"secret-cache" not in every_byte(zipped)
    for source in path, zipped:
        (after,) = without_code_fields(processes(source))
        for key in "exact", "events", "oom_count", "steps", "ranges":
            assert after[key] == before[key]
        inferred = dict.fromkeys(["inferred_steps", "room_bytes"])
        for key in "uses", "kinds", "modules":
            inferred |= dict.fromkeys([f"peak_{key}", f"live_{key}"])
        assert after["devices"] == [before["devices"][0] | inferred]
        for key in "requested_bytes", "allocated_bytes", "reserved_bytes", "stack", "sites":
            assert after["oom"][key] == before["oom"][key]
        assert after["oom"]["inferred_steps"] is None
        assert any("A later cutrace" in note for note in after["notes"])
        assert "older cutrace" not in json.dumps(after) + cutrace("report", source).stdout


@pytest.mark.parametrize(("last", "is_bundled"), [(b"", False), (forge.v(1, 0, 0), True)])
def test_format_1_tells_a_bundle_by_the_length_of_its_identity(job, last, is_bundled):
    """A bundle's trace must end where its summary says, and this one has no summary."""
    (process,) = processes(saved(job, forge.trace([segment()], version=1, last=last)))
    assert (process["loss"] == "end") == is_bundled
