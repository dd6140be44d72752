"""Writes NAME.pickle for each scene, and prints PyTorch's own counters at that moment.

It keeps to what Python 3.9 and PyTorch 2.0 have, so that every release can run it.
"""

import json
import pickle
import random
import sys
import time

import torch

MIB = 1 << 20
HAS_EXPANDABLE = hasattr(torch.cuda.memory, "_record_memory_history_legacy")
COUNTERS = {
    "allocated": "allocated_bytes.all.current",
    "reserved": "reserved_bytes.all.current",
    "inactive_split": "inactive_split_bytes.all.current",
    "peak_allocated": "allocated_bytes.all.peak",
    "peak_reserved": "reserved_bytes.all.peak",
    "ooms": "num_ooms",
}
DEVICES = range(torch.cuda.device_count())

# memory_allocated() of device 0 after each allocation and free that the scenes make themselves.
levels = []
clock = {}


def take(size, device=0):
    tensor = torch.empty(size, dtype=torch.uint8, device=device)
    levels.append(torch.cuda.memory_allocated(0))
    return tensor


def drop(live, index):
    del live[index]
    levels.append(torch.cuda.memory_allocated(0))


def record(entries=1000000, stacks="python"):
    levels.clear()
    clock["start"] = time.monotonic_ns()
    for device in DEVICES:
        torch.cuda.reset_peak_memory_stats(device)
        torch.cuda.reset_accumulated_memory_stats(device)
        if HAS_EXPANDABLE:
            with torch.cuda.device(device):
                torch.cuda.memory._record_memory_history(max_entries=entries, stacks=stacks)
        else:
            torch.cuda.memory._record_memory_history(True, True, entries, True, device)


def stop():
    for device in DEVICES:
        with torch.cuda.device(device):
            torch.cuda.memory._record_memory_history(None if HAS_EXPANDABLE else False)
    torch.cuda.empty_cache()


def save(name):
    clock["time"] = time.monotonic_ns()
    with open(f"{name}.pickle", "wb") as file:
        pickle.dump(torch.cuda.memory._snapshot(), file)
    stats = [torch.cuda.memory_stats(device) for device in DEVICES]
    devices = [{key: s[counter] for key, counter in COUNTERS.items()} for s in stats]
    print(json.dumps({"name": name, "devices": devices, "levels": levels, **clock}), flush=True)


def churn(live, seed, steps):
    """Random allocations and frees on two streams, some of them used on the other stream."""
    chance = random.Random(seed)
    streams = [torch.cuda.current_stream(), torch.cuda.Stream()]
    ranges = [(1, 4096), (4096, MIB), (MIB, 10 * MIB), (10 * MIB, 48 * MIB)]
    for _ in range(steps):
        if chance.random() < len(live) / 60:
            index = chance.randrange(len(live))
            if chance.random() < 0.2:
                live[index].record_stream(chance.choice(streams))
            drop(live, index)
        else:
            with torch.cuda.stream(chance.choice(streams[:1] * 3 + streams)):
                live.append(take(chance.randint(*chance.choice(ranges))))
        if chance.random() < 0.01:
            torch.cuda.empty_cache()
    return live


def still(name, seed):
    live = churn([], seed, 200)
    live[0].record_stream(torch.cuda.Stream())
    del live[0]
    save(name)


def whole(name, seed):
    record()
    live = churn([], seed, 400)
    live[0].record_stream(torch.cuda.Stream())
    drop(live, 0)
    save(name)


def late(name, seed):
    """The history starts when memory is in use already."""
    live = churn([], seed, 200)
    record()
    churn(live, seed + 1, 300)
    save(name)


def wrapped(name, seed):
    record(entries=300)
    live = churn([], seed, 700)
    save(name)
    del live


def brief(name, seed):
    """A wrapped history that is small enough to keep as a fixture."""
    record(entries=40)
    live = churn([], seed, 60)
    live[0].record_stream(torch.cuda.Stream())
    drop(live, 0)
    save(name)


def fragmented(name, _):
    """A small tensor pins a large segment, so that a request fails with room to spare."""
    record()
    free = torch.cuda.mem_get_info()[0]
    drop([take(free // 2 // MIB * MIB)], 0)
    pin = take(2 * MIB)  # the pin
    try:
        take(free * 3 // 5 // MIB * MIB)  # the failure
    except RuntimeError:
        save(name)
    del pin


def too_large(name, _):
    record()
    live = [take(3 * MIB + 1), take(100)]
    try:
        take(torch.cuda.mem_get_info()[1] + 1)
    except RuntimeError:
        drop(live, 0)
        save(name)


def two_devices(name, _):
    record()
    live = [take(size * MIB + 1, size % 2) for size in range(1, 24)]
    del live[::3]
    save(name)


def graph(name, _):
    """A graph's private pool lies beside the default one."""
    record()
    live = [take(5 * MIB)]
    captured = torch.cuda.CUDAGraph()
    with torch.cuda.graph(captured):
        live += [take(size) for size in (100, 3 * MIB, 11 * MIB + 1, 30 * MIB)]
        drop(live, 2)
    live.append(take(3 * MIB))
    save(name)


def native(name, _):
    """With C++ frames, as _record_memory_history() has by default."""
    record(stacks="all")
    weights = torch.ones(2 * MIB, device=0, requires_grad=True)
    (weights.exp() * 2).sum().backward()  # the step
    save(name)


def main():
    """Each word is SCENE, SCENE-SEED, or allocator settings for the scenes after it."""
    prefix = ""
    for word in sys.argv[1:]:
        if ":" in word:
            torch.cuda.memory._set_allocator_settings(word)
            prefix = word.partition("_")[0] + "-"
            continue
        scene, _, seed = word.partition("-")
        globals()[scene](prefix + word, int(seed or 0))
        stop()


torch.cuda.init()
main()
