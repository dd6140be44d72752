"""Ways to run out of memory, for forked.py. Each says whether it fitted, unless it says more."""

import ctypes
import os
import random

import cutrace
import torch
from probe import MIB, take
from support import seeded

# Each has a line of its own, so that the trace tells them apart.
TAKERS = [eval("\n" * site + "lambda size: take(size)") for site in range(seeded.SITES)]

# A dump waits for the recorder, so one this often keeps the smallest queue from overflowing.
wait_for_recorder = cutrace.dump
EVENTS_BETWEEN_WAITS = 500

KEPT = []  # to the end of the process, so that the trace holds no frees of them

CUDA_OUT_OF_MEMORY = 2
RANGE_PUSH, RANGE_POP = 2, 3  # as in cutrace.h


def fits(work, *arguments):
    try:
        work(*arguments)
    except RuntimeError as error:
        assert "out of memory" in str(error), error
        return False
    return True


def overwrite_ring():
    """Makes a ring of 1 MiB forget what came before, by ranges with random names. A batch is too
    short to see them repeat, so they do not compress in the ring, but they do in a recording. Short
    names first fill the model's table of ranges, which keeps the long ones out of checkpoints."""
    chance, mark = random.Random(0), ctypes.CDLL(None).cutrace_mark
    names = [bytes(chance.choices(range(1, 256), k=200)) for _ in range(300)]
    for count, name in enumerate([b"%d" % number for number in range(300)] + names * 22):
        mark(RANGE_PUSH, name)
        mark(RANGE_POP, b"")
        if count % (EVENTS_BETWEEN_WAITS // 4) == 0:
            wait_for_recorder()


def take_past_pytorch(size):
    driver, address = ctypes.CDLL("libcuda.so.1"), ctypes.c_uint64()
    error = driver.cuMemAlloc_v2(ctypes.byref(address), ctypes.c_size_t(size))
    if error:
        raise RuntimeError("out of memory" if error == CUDA_OUT_OF_MEMORY else error)


def workload(seed, last=None, wrap_at=None, tensors=None):
    """Plays a seeded workload up to step `last`. Gives the step that fails, or None."""
    streams = [torch.cuda.current_stream(), torch.cuda.Stream()]
    tensors = {} if tensors is None else tensors

    def play(action, name=None, size=None, site=None, stream=None):
        if action == "take":
            torch.cuda.set_stream(streams[stream])
            tensors[name] = TAKERS[site](size)
        elif action == "drop":
            del tensors[name]
        elif action == "share":
            for user in streams:
                tensors[name].record_stream(user)
        elif action == "flush":
            torch.cuda.empty_cache()
        else:
            take_past_pytorch(name)

    steps, _ = seeded.workload(seed)
    for index, step in enumerate(steps if last is None else steps[: last + 1]):
        if index == wrap_at:
            overwrite_ring()
        if index % EVENTS_BETWEEN_WAITS == 0:
            wait_for_recorder()
        if not fits(play, *step):
            return index
    return None


def counters(seed, last):
    """What PyTorch counts after a workload: its allocations, and what is free with no cache."""
    tensors = {}
    workload(seed, last, tensors=tensors)
    allocations = torch.cuda.memory_stats()["allocation.all.allocated"]
    torch.cuda.empty_cache()
    return {"allocations": allocations, "free": torch.cuda.mem_get_info()[0]}


def pin_a_segment():
    """Leaves a tensor of 2 MiB at the start of a segment of 1000."""
    take(1000 * MIB)
    return take(2 * MIB)


def fragmented(wrap=False, wrap_after=False, fraction=None):
    pin = pin_a_segment()
    if fraction:
        torch.cuda.set_per_process_memory_fraction(fraction)
    if wrap:
        overwrite_ring()
    fitted = fits(take, 1200 * MIB)
    if wrap_after:
        overwrite_ring()
    return fitted and pin is not None


def too_large(crowd=0):
    """A `crowd` of small tensors is more than a checkpoint can list."""
    sizes = random.Random(0)
    KEPT.append(take(1000 * MIB))
    for count in range(crowd):
        KEPT.append(take(sizes.randint(1, 4) * 512))
        if count % EVENTS_BETWEEN_WAITS == 0:
            wait_for_recorder()
    if crowd:
        overwrite_ring()
    return fits(take, 1200 * MIB)


def with_spare_tails():
    """Gives what is reserved. Each tensor takes all of a plain segment of 20 MiB."""
    kept = [take(19 * MIB + 1) for _ in range(40)]
    return kept and torch.cuda.memory_reserved()


def going_on():
    fitted = fragmented()
    for _ in range(100):
        take(MIB)
    return fitted


def with_snapshot(of, **arguments):
    """Leaves the snapshot beside the folder of the trace."""
    torch.cuda.memory._record_memory_history(stacks="python")
    result = globals()[of](**arguments)
    torch.cuda.memory._dump_snapshot(os.environ["CUTRACE_DIR"] + ".pickle")
    return result


def early_peak():
    take(1500 * MIB)
    torch.cuda.empty_cache()
    overwrite_ring()
    return fits(take, 100 * MIB)


def starved_library():
    for size in (500, 600, 620):
        take(size * MIB)
    kept = take(MIB)
    torch.cuda.synchronize()  # which gives this thread a context
    return fits(take_past_pytorch, 600 * MIB) and kept is not None


def failed_twice():
    pin = pin_a_segment()
    return fits(take, 1500 * MIB) or (fits(take, 1200 * MIB) and pin is not None)


def on_two_streams():
    """The request comes on a side stream, with a hole on the first that is too small for it."""
    pin = pin_a_segment()
    with torch.cuda.stream(torch.cuda.Stream()):
        return fits(lambda: [pin, take(4 * MIB), take(1200 * MIB)])


def beside_a_graph(pool):
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        kept = take(pool * MIB).zero_()
    return fragmented() and kept is not None


def inside_a_graph():
    pin = pin_a_segment()
    with torch.cuda.graph(torch.cuda.CUDAGraph()):
        return fits(take, 1200 * MIB) and pin is not None


def beside_a_private_pool():
    pool = torch.cuda.MemPool()
    with torch.cuda.use_mem_pool(pool):
        kept = take(2 * MIB)
    return fits(lambda: [kept, take(3 * MIB), pin_a_segment(), take(1200 * MIB)])
