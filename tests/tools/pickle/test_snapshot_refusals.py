"""Pickles that are no snapshots, or are made to do harm."""

import collections
import os
import pickle

import pytest
from support.harness import GIB, MIB, cutrace, report_within_limits, sample
from support.snapshot_output import FIXTURES, entry, frames, report, save, segment

START = b"\x80\x04"


def refusal(path):
    ran = report_within_limits(path)
    assert (ran.returncode, ran.stdout) == (2, ""), ran.stderr
    assert path.name in ran.stderr
    return ran.stderr


def written(folder, data):
    (folder / "bad.pickle").write_bytes(data if isinstance(data, bytes) else pickle.dumps(data))
    return folder / "bad.pickle"


@pytest.mark.parametrize("protocol", [2, 3, 4, 5])
def test_nothing_in_a_pickle_is_run(tmp_path, protocol):
    class Maker:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "made"),)

    data = pickle.dumps({"segments": [segment(2)], "extra": Maker()}, protocol)
    assert "names a class or function, posix.mkdir;" in refusal(written(tmp_path, data))
    assert not (tmp_path / "made").exists()


@pytest.mark.parametrize("opcode", b"ciobRPQ\x81\x82\x83\x84\x92\x93")
def test_every_opcode_that_reaches_code_is_refused(tmp_path, opcode):
    data = START + b"NN" + bytes([opcode]) + b"a\x1b[2J\nb\n."
    message = refusal(written(tmp_path, data))
    assert "names a class or function" in message
    assert "\x1b" not in message


def repeated(item, times):
    return [item] * times


def laughs():
    value = []
    for _ in range(60):
        value = [value, value]
    return value


def cycle():
    value = {}
    value["segments"] = [value]
    return value | segment(2)


def huge_pages():
    block = {"size": 1 << 43, "state": "inactive"}
    return [segment(2, total_size=1 << 43, blocks=[block], is_expandable=True)]


def many_ooms():
    history = [entry("oom", 0, 1) for _ in range(10000)]
    return {"segments": [segment(*[1] * 10000)], "device_traces": [history]}


def pages_that_split():
    """Each round unmaps one page, and shows that it was 4,096 small ones."""
    history = []
    for _ in range(200):
        history += [entry("segment_map", 0, 8192), entry("free_requested", 0, 0.5)]
        history += [entry("segment_unmap", 0, 8192)]
    settings = {"PYTORCH_CUDA_ALLOC_CONF": "large_segment_size_mb:8192"}
    return {"segments": [], "device_traces": [history], "allocator_settings": settings}


BAD = {
    "many OOMs": (many_ooms, "limit on OOMs"),
    "pages that split": (pages_that_split, "524,288 segments and pages"),
    "a class": (lambda: collections.OrderedDict(segments=[]), "collections.OrderedDict"),
    "other data": (lambda: {"loss": 0.5}, "not a PyTorch memory snapshot"),
    "a newer protocol": (lambda: b"\x80\x06N.", "protocol 2 to 5"),
    "an unknown opcode": (lambda: START + b"\xff.", "damaged"),
    "an empty stack": (lambda: START + b".", "damaged"),
    "an unset memo": (lambda: START + b"h\x07.", "damaged"),
    "a distant memo": (lambda: START + b"Nr\xff\xff\xff\xff.", "damaged"),
    "a huge text": (lambda: START + b"\x8d" + b"\xff" * 8 + b".", "cut short"),
    "deep marks": (lambda: START + b"(" * MIB, "256 levels"),
    "deep tuples": (lambda: START + b"N" + b"\x85" * MIB + b".", "not a PyTorch"),
    "many lists": (lambda: START + b"]" * 8 * MIB, "limit on expansion"),
    "a tall stack": (lambda: START + b"N" * 17 * MIB, "16,777,216 values"),
    "laughs": (laughs, "not a PyTorch"),
    "a cycle": (lambda: {"segments": [cycle()] * 2}, "twice"),
    "one segment often": (lambda: repeated(segment(*[1] * 1000), 100000), "twice"),
    "one history often": (
        lambda: {"segments": [], "device_traces": repeated(repeated(entry("oom", 0, 1), 999), 99)},
        "twice",
    ),
    "too many pages": (huge_pages, "limit on pages"),
    "too many devices": (
        lambda: {"segments": [], "device_traces": [[]] * 126 + [[entry("oom", 0, 1)]]},
        "126 devices",
    ),
    "a negative size": (lambda: [segment(2, total_size=-1)], '"total_size" is missing or out'),
    "a text for a number": (lambda: [segment(2, address="0x10")], '"address" is missing or out'),
    "blocks that fall short": (lambda: [segment(2, total_size=GIB)], "do not add up"),
    "overlapping segments": (lambda: [segment(2), segment(4)], "overlap"),
    "a new state": (lambda: [segment(2, blocks=[{"size": 2 * MIB, "state": "?"}])], "a state"),
}


@pytest.mark.parametrize("name", BAD)
def test_the_refusal_names_the_cause(tmp_path, name):
    make, cause = BAD[name]
    assert cause in refusal(written(tmp_path, make()))


def test_a_huge_file_is_refused_unread(tmp_path):
    path = written(tmp_path, START)
    os.truncate(path, 5 * GIB)
    assert "past the limit of 4.00 GiB" in refusal(path)


@pytest.mark.parametrize("protocol", [2, 4])
def test_a_cut_anywhere_is_called_that(tmp_path, protocol):
    data = pickle.dumps(pickle.loads((FIXTURES / "2.6-too_large.pickle").read_bytes()), protocol)
    for size in [*range(1, len(data), sample(97, 1)), len(data) - 1]:
        assert "cut short" in refusal(written(tmp_path, data[:size])), size


def test_shared_frames_cost_only_their_references(tmp_path):
    """Spelled out, this would be 2 TB of names."""
    stack = frames("x" * 10000 + ".py") * 100000
    blocks = [{"size": 512, "state": "active_allocated", "frames": stack} for _ in range(2048)]
    (device,) = report(save(tmp_path / "s.pickle", [segment(1, blocks=blocks)]))["devices"]
    assert [site["blocks"] for site in device["live_sites"]] == [2048]


def test_names_stay_text(tmp_path):
    stack = frames("\x1b]0;title\x07.py", "<b>\udcff\n\u202e")
    snapshot = {
        "segments": [segment(2)],
        "allocator_settings": {"PYTORCH_CUDA_ALLOC_CONF": "\x1b[31m"},
    }
    snapshot["segments"][0]["blocks"][0]["frames"] = stack
    path = tmp_path / "\x1b[2J.pickle"
    path.write_bytes(pickle.dumps(snapshot))
    for command in (["report"], ["timeline"], ["whatif"], ["diff", path]):
        result = cutrace(*command, path)
        assert (result.stdout + result.stderr).replace("\n", "").isprintable()
    (frame,) = report(path)["devices"][0]["live_sites"][0]["stack"]
    assert frame["function"] == r"<b>\xed\xb3\xbf\x0a\xe2\x80\xae"
