"""Snapshots for tests: the fixtures, ones made to order, and the report of each."""

import json
import pickle

from support.harness import MIB, ROOT, cutrace

FIXTURES = ROOT / "tests/fixtures/snapshots"
BASE = 0x7F0000000000

NO_HISTORY, NO_CLOCK = "has no history", "has no clock"
ROUGH_SIZES, GAPS = "only the size asked for", "leaves entries out"


def report(path, *options):
    (process,) = json.loads(cutrace("report", path, "--json", *options).stdout)["processes"]
    return process


def says(process, words):
    return any(words in note for note in process["notes"])


def assert_ends_as_counted(process, counters, is_expandable=False):
    """`counters` is what tests/programs/pytorch/snapshots.py printed of each device."""
    shown = {device["index"]: device for device in process["devices"]}
    assert shown.keys() >= {i for i, counted in enumerate(counters) if counted["reserved"]}
    for index, device in shown.items():
        counted = counters[index]
        assert device["live_bytes"] == counted["allocated"]
        assert sum(site["bytes"] for site in device["live_sites"]) == counted["allocated"]
        assert device["reserved_bytes"] == counted["reserved"]
        assert is_expandable or device["stranded_bytes"] == counted["inactive_split"]


def assert_peaks_as_counted(process, counters):
    for device in process["devices"]:
        counted = counters[device["index"]]
        assert device["peak_allocated_bytes"] == counted["peak_allocated"]
        assert device["peak_reserved_bytes"] == counted["peak_reserved"]
    assert process["oom_count"] == sum(counted["ooms"] for counted in counters)


def assert_levels_as_counted(path, levels, slack=0):
    """Every total that the program read of GPU 0, as far back as the history goes, to the byte."""
    header, *rows = (
        line.split(",")
        for line in cutrace("export", path, "--format=csv", "-o-").stdout.splitlines()
    )
    rows = [dict(zip(header, row, strict=False)) for row in rows]
    moves = [r for r in rows if r["kind"] == "tensor" and r["event"] in ("alloc", "free")]
    opening = sum(float(row["time"]) == 0 for row in moves)
    ours = [int(row["allocated_bytes"]) for row in moves[opening:]]
    assert len(ours) >= min(len(levels), 100)
    shortfalls = [theirs - own for theirs, own in zip(levels[-len(ours) :], ours, strict=True)]
    assert 0 <= min(shortfalls) <= max(shortfalls) <= slack


def frames(file="train.py", name="step", line=1):
    return [{"filename": file, "name": name, "line": line}]


def stack(*triples):
    """Each frame is (file, function, line), innermost first."""
    return [frame for triple in triples for frame in frames(*triple)]


def segment(*blocks, address=BASE, **fields):
    """Each block is a size in MiB, negative if it is idle."""
    states = {True: "active_allocated", False: "inactive"}
    return {
        "device": 0,
        "address": address,
        "total_size": int(sum(map(abs, blocks)) * MIB),
        "is_expandable": False,
        "blocks": [
            {"size": (size := int(abs(b) * MIB)), "requested_size": size, "state": states[b > 0]}
            for b in blocks
        ],
        **fields,
    }


def entry(action, offset, size, **fields):
    """`offset` and `size` are in MiB."""
    address = BASE + int(offset * MIB)
    return {"action": action, "addr": address, "size": int(size * MIB), "stream": 0, **fields}


def save(path, segments, *histories, protocol=4):
    snapshot = {"segments": segments, "device_traces": list(histories)}
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(pickle.dumps(snapshot, protocol))
    return path
