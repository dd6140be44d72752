"""Weights and an early peak, then churn until the trace's ring has gone round enough times."""

import os
import random
import struct
from pathlib import Path

import torch
from probe import MIB, here, point, run_named, take

RING_OFFSET = 4096
CHUNK = struct.Struct("<4s12xQ")  # its magic and its sequence number


def first_chunk(trace):
    """Every lap starts by putting a new chunk at the start of the ring."""
    header = os.pread(trace.fileno(), CHUNK.size, RING_OFFSET)
    return CHUNK.unpack(header)[1] if header.startswith(b"CTck") else 1


def wrap(laps, crowd=0):
    """A large `crowd` of small tensors is more than a checkpoint can list."""
    sizes = random.Random(1)
    crowd_at, crowded = here(), [take(sizes.randint(1, 8) * 512) for _ in range(crowd)]
    before = torch.cuda.memory_allocated()
    weights_at, layers = here(), [torch.nn.Linear(1024, 1024, device="cuda") for _ in range(8)]
    weights = torch.cuda.memory_allocated() - before
    spike_at, spike = here(), take(600 * MIB)
    point("peak", with_map=not crowd, spike_at=spike_at, weights_at=weights_at, weights=weights)
    del spike

    (path,) = Path(os.environ["CUTRACE_DIR"]).glob("*.cutrace")
    chance, live, starts = random.Random(0), [None] * 200, {1}
    with path.open("rb") as trace:
        while len(starts) <= laps:
            for _ in range(2000):
                live[chance.getrandbits(16) % len(live)] = take(chance.getrandbits(20) + 1)
            starts.add(first_chunk(trace))
    del crowded[::2]
    allocations = torch.cuda.memory_stats()["allocation.all.allocated"]
    point(
        "crowd",
        with_map=False,
        line=crowd_at,
        before=before,
        after=sum(tensor.nbytes for tensor in crowded),
    )
    point(
        "end",
        with_map=not crowd,
        lap_starts=sorted(starts),
        allocations=allocations,
        layers=len(layers),
    )


run_named(globals())
