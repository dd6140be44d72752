"""Jobs for `cutrace fit` whose arithmetic is plain. Each prints its peaks, or that it ran out.

usage: sized.py JOB SIZE [ARGUMENT]
"""

import importlib
import json
import random
import sys

import torch
from probe import MIB, take
from torch import nn

WIDTH, LENGTH, STEPS = 1024, 64, 14


def network():
    with torch.device("cuda"):
        model = nn.Sequential(nn.Linear(WIDTH, 4 * WIDTH), nn.GELU(), nn.Linear(4 * WIDTH, WIDTH))
    return model, torch.optim.Adam(model.parameters())


def batch(rows, length=LENGTH):
    return torch.empty(rows, length, WIDTH, device="cuda")


def train(model, optimizer, inputs, loss=lambda outputs: outputs.square().mean()):
    loss(model(inputs)).backward()
    optimizer.step()
    optimizer.zero_grad()


def steady(size, steps=STEPS):
    model, optimizer = network()
    for _ in range(steps):
        train(model, optimizer, batch(size))


def wrapping(size):
    """Overwrites a ring of 1 MiB, at another point of a step for each size."""
    model, optimizer = network()
    for step in range(2 * STEPS + size % 5):
        loss = model(batch(size)).square().mean()
        if step == 4 + size % 3 and size < 5:
            importlib.import_module("shortages").overwrite_ring()
        loss.backward()
        if step % 2:
            optimizer.step()
            optimizer.zero_grad()


def epochs(size, samples):
    """Runs differ in their numbers of steps, and each epoch ends with a smaller batch."""
    model, optimizer = network()
    for _ in range(3):
        for start in range(0, samples, size):
            train(model, optimizer, batch(min(size, samples - start)))


def evaluating(size):
    """The evaluation comes late, and outgrows the training only at a larger size."""
    model, optimizer = network()
    for _ in range(120 // size if size < 5 else STEPS):
        train(model, optimizer, batch(size))
    with torch.no_grad():
        for _ in range(3):
            model(batch(size, 4 * LENGTH))


def attending(size):
    """The size is a length, which the scores square."""
    model, optimizer = network()
    for _ in range(STEPS):
        train(model, optimizer, batch(2, size + 1), lambda x: (x @ x.mT).softmax(-1).sum())


def tiny_samples(size):
    """In the trials, every block that grows is within the allocator's smallest."""
    model = nn.Sequential(nn.Linear(8, 16), nn.ReLU(), nn.Linear(16, 4)).cuda()
    optimizer = torch.optim.Adam(model.parameters())
    for _ in range(STEPS):
        train(model, optimizer, torch.empty(size, 8, device="cuda"))


def small_evaluation(size):
    """In the trials, the evaluation's blocks are a few KiB."""
    model = nn.Sequential(nn.Linear(16, 128), nn.ReLU(), nn.Linear(128, 4)).cuda()
    optimizer = torch.optim.Adam(model.parameters())
    for _ in range(2 * STEPS):
        train(model, optimizer, torch.empty(size, 16, device="cuda"))
    with torch.no_grad():
        model(torch.empty(8 * size, 16, device="cuda"))


def padding(size):
    model, optimizer = network()
    for _ in range(STEPS):
        train(model, optimizer, batch(8, -(-size // 128) * 128))


@torch.no_grad()
def collecting(size, samples=1920):
    model = network()[0]
    return [model(batch(min(size, samples - at)))[:, :8].clone() for at in range(0, samples, size)]


def accumulating_less(size):
    """Keeps the samples of an optimizer step at 12."""
    model, optimizer = network()
    for _ in range(4):
        for _ in range(max(1, 12 // size)):
            model(batch(size)).square().mean().backward()
        optimizer.step()
        optimizer.zero_grad()


def ragged_steps(size):
    """Each step is a line in the size, since the lengths do not depend on it."""
    model, optimizer = network()
    for length in random.Random(0).sample(range(20, 90), STEPS):
        train(model, optimizer, batch(size, length))


def truncated(size):
    """Most steps reach the longest length that there is."""
    model, optimizer = network()
    for step in range(STEPS):
        train(model, optimizer, batch(size, LENGTH - step * (step % 3 == 0)))


def sample_by_sample(size):
    model, optimizer = network()
    for _ in range(STEPS):
        sum(model(batch(1)).sum() for _ in range(size)).backward()
        optimizer.step()
        optimizer.zero_grad()


def leaking(size):
    model, optimizer = network()
    kept = []
    for _ in range(STEPS):
        kept.append(take(size * MIB // 8))
        train(model, optimizer, batch(size))


def graphed(size):
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        kept = take(size * 20 * MIB).zero_()
    steady(size)
    return graph, kept


def seeded(size, seed):
    """Blocks of random curves and lifetimes, in steps that are all alike."""
    torch.cuda.synchronize()  # no kernel runs, and nothing else would make the context now
    chance = random.Random(seed)
    powers = chance.choice([(0, 1), (0, 1, 2)])
    plan = [
        (
            sum(chance.randrange(4 * MIB >> 4 * p) * size**p for p in chance.sample(powers, 2)) + 1,
            chance.choice([0, 1, 3, 10, 99]),
        )
        for _ in range(40)
    ]
    weights = [take(chance.randrange(1, 40 * MIB)) for _ in range(8)]
    for _ in range(STEPS):
        alive = {}
        for number, (length, lifetime) in enumerate(plan):
            alive.setdefault(number + lifetime, []).append(take(length))
            alive.pop(number, None)
    return weights


try:
    globals()[sys.argv[1]](*map(int, sys.argv[2:]))
    peaks = [torch.cuda.max_memory_allocated(), torch.cuda.max_memory_reserved()]
except RuntimeError as error:
    assert "out of memory" in str(error) or "_ALLOC_FAILED" in str(error), error
    peaks = None
print(json.dumps({"name": "end", "peaks": peaks}))
