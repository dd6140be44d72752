"""Seeded workloads for the allocator: lists of steps, and a GPU that is barely large enough.

A step is ("take", name, bytes, site, stream), ("drop", name), ("share", name) for a use on the
side stream, ("flush",) for empty_cache(), or ("library", bytes) for memory taken past PyTorch.
"""

import itertools
import math
import random

MIB = 1 << 20
CONTEXT = 300 * MIB
SITES = 12


class Script:
    def __init__(self, seed):
        self.chance = random.Random(seed)
        self.steps, self.sizes, self.names = [], {}, itertools.count()
        self.live, self.peaks = 0, {}

    def take(self, size, site, stream=0):
        name, size = next(self.names), max(1, int(size))
        self.steps.append(("take", name, size, site, stream))
        self.sizes[name] = size
        self.live += size
        self.peaks[len(self.steps) - 1] = self.live
        return name

    def drop(self, *names):
        for name in names:
            self.steps.append(("drop", name))
            self.live -= self.sizes.pop(name)

    def library(self, size):
        self.steps.append(("library", size))
        self.live += size

    def spread(self, least, most):
        return math.exp(self.chance.uniform(math.log(least), math.log(most)))


def training(script):
    """A transformer with Adam, on batches of varying length that arrive on a side stream."""
    chance = script.chance
    width, layers = chance.choice([768, 1024, 1536, 2048, 4096]), chance.randint(3, 8)
    vocabulary, batch = chance.choice([30522, 32000, 50257]), chance.choice([4, 8, 12, 16])
    longest, stream = chance.choice([512, 1024, 2048]), chance.randrange(2)
    shapes = [vocabulary * width] + [3 * width**2, 4 * width**2, 4 * width**2, width] * layers
    for shape in shapes:
        script.take(2 * shape, 0)
    script.library(64 * MIB)
    for step in range(14):
        length = int(longest * chance.uniform(0.2, 0.55 + step / 30))
        tokens = batch * length
        inputs = script.take(tokens * width * 2, 1, stream)
        if stream:
            script.steps.append(("share", inputs))
        kept = []
        for _ in range(layers):
            scores = script.take(tokens * length * width // 32, 2)
            kept.append([script.take(tokens * width * k, 3 + i) for i, k in enumerate((2, 6, 8))])
            kept[-1].append(script.take(tokens * 4, 6))
            script.drop(scores)
        logits = [script.take(tokens * vocabulary * size, 7) for size in (2, 4)]
        script.take(4, 8)
        script.drop(*logits)
        gradients = []
        for layer in reversed(range(layers)):
            temporary = script.take(tokens * width * 8, 9)
            gradients += [script.take(2 * shape, 10) for shape in shapes[1 + 4 * layer :][:4]]
            script.drop(*kept[layer], temporary)
        for shape in shapes * 2 if step == 0 else []:
            script.take(4 * shape, 11)
        script.drop(inputs, *gradients)


def serving(script):
    """Requests that come and go, each with a cache that is copied as it grows."""
    chance = script.chance
    token = chance.choice([16, 40, 64, 128]) * 1024
    for _ in range(chance.randint(10, 40)):
        script.take(chance.choice([32, 86, 250]) * MIB, 0)
    requests = []
    for turn in range(500):
        if len(requests) < 6 + turn // 20 and chance.random() < 0.4:
            length = int(script.spread(50, 3000))
            prompt = script.take(length * token * 3, 1)
            requests.append([length, [script.take(length * token, site) for site in (2, 3)]])
            script.drop(prompt)
        elif requests:
            request = requests.pop(chance.randrange(len(requests)))
            request[0] += chance.choice([16, 32, 64, 256])
            old, goes_on = request[1], chance.random() < 0.8
            request[1] = [script.take(request[0] * token, site) for site in (4, 5) if goes_on]
            script.drop(*old, script.take(50257 * 4, 6))
            requests += [request] * goes_on


def phases(script):
    """Stages with large temporaries of their own, which leave small results behind."""
    chance = script.chance
    largest, results = script.spread(200, 3000) * MIB, []
    for stage in range(10):
        sizes = [largest * chance.uniform(0.1, 0.5 + stage / 18) for _ in range(4)]
        for _ in range(chance.randint(3, 12)):
            temporaries = [script.take(size, site) for site, size in enumerate(sizes)]
            script.drop(*temporaries[::2])
            results.append(script.take(script.spread(0.2, 60) * MIB, 4 + stage % 8))
            script.drop(*temporaries[1::2])
            if chance.random() < 0.3:
                script.drop(results.pop(chance.randrange(len(results))))
        if chance.random() < 0.2:
            script.steps.append(("flush",))


def churn(script):
    """Sizes and lifetimes with no pattern, on one stream or two."""
    chance = script.chance
    largest, streams = script.spread(100, 2000) * MIB, chance.choice([1, 1, 2])
    live = []
    for turn in range(1200):
        site = chance.randrange(SITES)
        live.append(script.take(script.spread(MIB / 8, largest), site, site % streams))
        if chance.random() < 0.05:
            script.steps.append(("share", live[-1]))
        while len(live) > 30 + turn // 12:
            script.drop(live.pop(-1 - int(len(live) * chance.random() ** 3)))


KINDS = [training, serving, phases, churn]


def write(seed):
    script = Script(seed)
    KINDS[seed % len(KINDS)](script)
    return script


def workload(seed):
    """The steps, and a capacity that leaves 95% to 125% of the most that is ever live."""
    script = write(seed)
    room = max(script.peaks.values()) * script.chance.uniform(0.95, 1.25)
    return script.steps, CONTEXT + int(room) // MIB * MIB


def tight_capacity(seed, last):
    """One that leaves 100% to 120% of the most that is live up to step `last`."""
    script = write(seed)
    peak = max(live for step, live in script.peaks.items() if step <= last)
    return CONTEXT + int(peak * script.chance.uniform(1, 1.2)) // MIB * MIB
