"""Prints PyTorch's own view of its memory, as tests/torch/workloads.py reads it.

The programs here keep to what Python 3.7 and PyTorch 1.9 have.
"""

import gc
import json
import os
import sys
import time
import traceback

import static_runtime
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


def note(name, **facts):
    print(json.dumps({"name": name, **facts}), flush=True)


def segments():
    return [
        {
            "address": segment["address"],
            "expandable": segment.get("is_expandable", False),
            "blocks": [[block["size"], STATES[block["state"]]] for block in segment["blocks"]],
        }
        for segment in sorted(torch.cuda.memory_snapshot(), key=lambda s: s["address"])
    ]


def point(name="point", then_empty_cache=False):
    """The clock is read between two queries, so that no allocation shares its microsecond."""
    stats = torch.cuda.memory_stats()
    facts = {"time": time.monotonic_ns()}
    facts.update({key: stats[counter] for key, counter in COUNTERS.items()})
    if "cudaMallocAsync" not in os.environ.get("PYTORCH_CUDA_ALLOC_CONF", ""):
        facts["segments"] = segments()
    if then_empty_cache:
        torch.cuda.empty_cache()
        facts["left_idle"] = torch.cuda.memory_reserved() - torch.cuda.memory_allocated()
    note(name, **facts)


def here(name, value):
    """Notes the caller's stack, and hands back `value`."""
    frames = reversed(traceback.extract_stack()[:-1])
    note(name, stack=[(frame.name, frame.filename, frame.lineno) for frame in frames])
    return value


def play(scenes):
    """Runs the function that the command line names."""
    gc.disable()
    static_runtime.redirect()
    scenes[sys.argv[1]]()
