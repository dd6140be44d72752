"""Makes tensors through stand-ins for PyTorch, and prints the label that each should have.

usage: modules.py LIBTORCH_CUDA SEED. It keeps to Python 3.7.
"""

import ctypes
import gc
import json
import random
import sys
import threading
import time
from collections import OrderedDict

from allocate import MIB, allocate, use_gpu

DTYPES = {"uint8": 0, "int64": 4, "float32": 6, "bfloat16": 15}

# As in PyTorch 2, `self` is a cell of _call_impl, and setting an attribute makes a __dict__.
MODULE = """
class Module:
    def __init__(self, **children):
        self.__dict__["_modules"] = CHILDREN(children)

    def _wrapped_call_impl(self, *arguments):
        return self._call_impl(*arguments)

    def _call_impl(self, *arguments):
        def inner():
            return self.forward(*arguments)

        return inner()

    __call__ = _wrapped_call_impl
"""

library = ctypes.CDLL(sys.argv[1])
library.make_on_gpu.restype = library.take_raw.restype = ctypes.c_uint64
chance = random.Random(int(sys.argv[2]))
scope = {"CHILDREN": lambda children: chance.choice([dict, OrderedDict])(children)}
exec(compile(MODULE, "/lib/site-packages/torch/nn/modules/module.py", "exec"), scope)
Module = scope["Module"]
expected = {}


def array(numbers):
    return (ctypes.c_int64 * len(numbers))(*numbers)


def make(case, shape=(4, 32), dtype="float32", strides=None, **module):
    strides = strides and array(strides)
    address = library.make_on_gpu(array(shape), strides, ctypes.c_size_t(len(shape)), DTYPES[dtype])
    assert address
    expected[address] = case, dict(module, shape=list(shape), dtype=dtype)


def take_raw(case, size):
    expected[library.take_raw(ctypes.c_uint64(size))] = case, {}


class Block(Module):
    """Calls its children, and makes a tensor that says where its caller thinks that it is."""

    def forward(self, case, path=(), model=None, layer=()):
        model = model or type(self).__name__
        facts = {"module": ".".join(path), "model": model} if path else {}
        make(case, **facts, **dict(layer), **{"class": type(self).__name__})
        children = {name: child for name, child in self._modules.items() if child is not None}
        for number, (name, child) in enumerate(children.items()):
            repeats = name.isdigit() and len(children) > 1
            own = [("layer", number), ("layers", len(children))] if repeats else ()
            child(case, (*path, name), model, layer or own)


class Slotted(Block):
    __slots__ = ("extra",)


class Built(Block):
    def __init__(self):
        super().__init__()
        make("weights", (64, 64))


def random_model(depth=3):
    if not depth or chance.random() < 0.1:
        return chance.choice([Block, Slotted])()
    if chance.random() < 0.4:
        count = chance.choice([1, 2, 5, 300 if depth == 1 and chance.random() < 0.1 else 3])
        return Block(**{str(i): Block(part=random_model(depth - 1)) for i in range(count)})
    names = chance.sample(["mlp", "attn", "norm", "größe", "注意", "a b"], 2)
    model = Block(**{name: random_model(depth - 1) for name in names}, absent=None)
    for i in range(chance.choice([0, 3, 40])):  # a large __dict__ stops sharing its keys
        setattr(model, f"attribute{i}", i)
    return model


def shapes():
    for _ in range(100):
        shape = [chance.randint(1, 6) for _ in range(chance.randint(0, 5))]
        make("shapes", shape, chance.choice(list(DTYPES)))
    make("shapes", (30, 50), "bfloat16", strides=(1, 30))
    make("shapes", (30, 50), "int64", strides=(64, 1))
    library.make_on_cpu(array([256]), ctypes.c_size_t(1), DTYPES["float32"])
    take_raw("raw", 1024)
    library.make_on_gpu(array([0, 8]), None, ctypes.c_size_t(2), DTYPES["float32"])
    take_raw("raw", 512)


def replaced():
    """Each model takes the addresses of the one before."""
    for _ in range(25):
        model = random_model()
        model("replaced")
        del model
        gc.collect()


def changed():
    model = Block(**{str(i): Block() for i in range(4)})
    model("changed")
    layers = model._modules
    layers["0"], layers["3"] = layers["3"], layers["0"]
    time.sleep(0.5)
    model("changed")
    model._modules = {"0": layers["1"], "1": layers["2"], "2": Block()}
    time.sleep(0.5)
    model("changed")


def alone():
    """As under checkpointing, a layer runs with no frame of its model's."""
    model = Block(body=Block(mlp=Block()))
    model._modules["body"]("alone")
    model("alone")
    model._modules["body"]("alone", ("body",), "Block")
    Slotted()("alone")


def threads():
    """Others meanwhile resize and replace the very dictionaries that lead to the paths."""
    model, done = random_model(), threading.Event()

    def disturb():
        while not done.is_set():
            for i in range(50):
                vars(model)[f"passing{i}"] = i
            for i in range(50):
                del vars(model)[f"passing{i}"]
            model._modules = dict(model._modules)

    model("threads")
    workers = [threading.Thread(target=lambda: model("racing")) for _ in range(4)]
    other = threading.Thread(target=disturb)
    for thread in [other, *workers]:
        thread.start()
    for worker in workers:
        worker.join()
    done.set()
    other.join()


use_gpu(0)
library.use_segment(allocate(256), ctypes.c_uint64(256 * MIB))
sys.setswitchinterval(1e-4)
for case in shapes, replaced, changed, alone, threads, Built:
    case()
print(json.dumps(list(expected.items())))
