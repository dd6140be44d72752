"""Shared by the traced programs: prints PyTorch's own view of its memory, a JSON line a point.

tests/matrix uses it too, so it keeps to what Python 3.7 and PyTorch 1.9 have.
"""

import json
import sys
import time

import torch

MIB = 1 << 20

STATES = {"active_allocated": "allocated", "active_pending_free": "pending", "inactive": "idle"}
COUNTERS = {
    "allocated": "allocated_bytes.all.current",
    "reserved": "reserved_bytes.all.current",
    "inactive_split": "inactive_split_bytes.all.current",
    "peak_allocated": "allocated_bytes.all.peak",
    "peak_reserved": "reserved_bytes.all.peak",
    "retries": "num_alloc_retries",
    "ooms": "num_ooms",
}


def take(size):
    return torch.empty(size, dtype=torch.uint8, device="cuda")


def free_bytes():
    return torch.cuda.mem_get_info()[0]


def here():
    return sys._getframe(1).f_lineno


def segments():
    return [
        {
            "address": segment["address"],
            "expandable": segment.get("is_expandable", False),
            "private": segment.get("segment_pool_id", (0, 0)) != (0, 0),
            "blocks": [[block["size"], STATES[block["state"]]] for block in segment["blocks"]],
        }
        for segment in sorted(torch.cuda.memory_snapshot(), key=lambda s: s["address"])
        if segment["device"] == torch.cuda.current_device()
    ]


def has_native_backend():
    return getattr(torch.cuda, "get_allocator_backend", lambda: "native")() == "native"


def point(name="point", then_empty_cache=False, with_map=True, **facts):
    """`result` among the facts is what must not change under the tracer."""
    stats = torch.cuda.memory_stats()
    # After a query, so that no allocation shares its microsecond.
    facts.update(name=name, time=time.monotonic_ns())
    facts.update({key: stats[counter] for key, counter in COUNTERS.items()})
    if with_map and has_native_backend():
        facts["segments"] = segments()
    if then_empty_cache:
        torch.cuda.empty_cache()
        facts["left_idle"] = torch.cuda.memory_reserved() - torch.cuda.memory_allocated()
    print(json.dumps(facts), flush=True)


def refused(work):
    """Runs work that must run out of memory, and gives the start of the error."""
    try:
        work()
    except RuntimeError as error:
        assert "out of memory" in str(error) or "allowed memory" in str(error), error
        return f"{type(error).__name__}: {str(error).partition('GPU')[0].splitlines()[0]}"
    raise AssertionError("it fitted")


def run_named(scenes):
    """Runs the functions named on the command line; `name:7` passes 7."""
    torch.manual_seed(0)
    torch.backends.cudnn.deterministic = True
    for word in sys.argv[1:]:
        name, *numbers = word.split(":")
        scenes[name](*map(int, numbers))
