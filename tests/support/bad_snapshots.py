"""Pickles that cutrace must refuse, as bytes or as values to pickle, with words of the reason."""

import collections

from support.harness import GIB, MIB
from support.snapshot_output import entry, segment

START = b"\x80\x04"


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


BAD_SNAPSHOTS = {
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
