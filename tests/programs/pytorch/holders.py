"""Keeps tensors in every way that a holder can, and prints their addresses by the way's name.

tests/matrix runs it too, so it keeps to what Python 3.7 and PyTorch 1.11 have.
"""

import collections
import functools
import gc
import json
import threading
import types

import torch
from marks import cutrace
from probe import MIB, refused, run_named
from torch import nn

ADDRESSES = collections.defaultdict(list)
HISTORY, ERRORS, BY_PATIENT = [], [], {}
RECENT = collections.deque()


def named(name, tensor):
    ADDRESSES[name].append(tensor.data_ptr())
    return tensor


def new(name, *shape, **options):
    return named(name, torch.empty(shape or (1024,), device="cuda", **options))


def leaf():
    return torch.empty(1024, device="cuda", requires_grad=True)


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.linear = nn.Linear(64, 64, bias=False)
        self.register_buffer("scale", torch.ones(64))


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.blocks = nn.ModuleList(Block() for _ in range(3))
        self.outputs = []


class Meter:
    pass


class Slotted:
    __slots__ = ("value",)


class Registry:
    table = {}  # noqa: RUF012


class Settings(dict):
    def __init__(self):
        self.__dict__ = self


class History(dict):
    pass


class Link:
    def __init__(self, following, value=None):
        self.next, self.value = following, value


class Node:
    def __init__(self):
        self.me = self
        self.payload = new("garbage")
        self.corner = new("garbage in a view", MIB)[:8]
        self.loss = named("garbage in a graph", leaf().exp()).sum()


class Watcher:
    def __init__(self):
        self.seen = [new("hook that is a method")]

    def see(self, module, inputs):
        pass


class Custom(torch.autograd.Function):
    @staticmethod
    def forward(context, value):
        context.save_for_backward(new("graph of a function"))
        context.extra = new("graph of a function")
        return value.sum()


@functools.lru_cache(maxsize=8)
def mask_for(length):
    return new("cache", length)


def watch(module):
    feats = {"secret_layer": new("hook"), 7: new("hook")}

    def save_output(module, inputs, output):
        feats[module] = output

    module.register_forward_hook(save_output)


def make_callback():
    captured = new("closure")
    return lambda: captured


def attempt(name):
    scratch = new(name)
    raise ValueError(scratch.shape)


def batches():
    pending = new("local of a generator")
    yield
    yield pending


def load(loaded, finished):
    prefetched = new("local of another thread")
    loaded.set()
    finished.wait()
    return prefetched


def trained():
    net = Net().cuda()
    optimizer = torch.optim.Adam(net.parameters())
    for block in net.blocks:
        weight = named("parameter", block.linear.weight)
        weight.grad = new("gradient", 64, 64)
        named("buffer", block.scale)
        block.last_input = new("attribute of a layer")
    optimizer.step()
    for state in optimizer.state.values():
        named("optimizer state", state["exp_avg"])
    net.outputs += [new("attribute of a module") for _ in range(4)]
    watch(net.blocks[0])
    net.blocks[1].register_forward_pre_hook(Watcher().see)
    hook = functools.partial(remember, [new("hook with arguments")])
    net.blocks[2].register_forward_pre_hook(hook)
    return net, optimizer


def fill_globals():
    HISTORY.extend(new("global") for _ in range(3))
    RECENT.extend((step, new("global in a deque")) for step in range(2))
    BY_PATIENT.update(secret_name=new("global under a key"), secret_id=new("global under a key"))
    Registry.table["secret_key"] = new("attribute of a class")
    mask_for(100), mask_for(200)
    try:
        attempt("exception")
    except ValueError as error:
        ERRORS.append(error)


def chain_of(length):
    chain = Link(None, new("attribute down a chain"))
    for _ in range(length):
        chain = Link(chain)
    return chain


def nested(depth):
    inner = types.SimpleNamespace(last=new("attribute far down"))
    for level in range(depth):
        inner = types.SimpleNamespace(**{f"level_{level}_of_many": inner})
    return inner


def remember(store, module, inputs):
    pass


def with_hooks():
    def pack(tensor):
        return [new("graph with hooks")]

    with torch.autograd.graph.saved_tensors_hooks(pack, lambda packed: packed[0]):
        return leaf().exp().sum()


def through_eval(work):
    """The dicts that eval() takes as variables may have any keys."""
    return eval(
        "work()",
        {"work": work, "secret_global": new("global of eval")},
        {"secret_local": new("local of eval")},
    )


def run_out(is_dump):
    logits = new("local", dtype=torch.bfloat16)
    if is_dump:
        return logits, new("expression"), cutrace.dump()
    return logits, new("expression"), torch.empty(1 << 40, device="cuda")


def kinds(is_dump=False):
    gc.disable()
    net, optimizer = trained()
    fill_globals()
    shared = new("local in a cell")
    meter, slotted, settings, chain = Meter(), Slotted(), Settings(), chain_of(20)
    meter.total, slotted.value = new("attribute"), new("attribute in a slot")
    setattr(meter, "secret value", new("attribute that is no name"))
    settings["secret_setting"] = new("attribute that is a key")
    meter.größe, meter.deep = new("attribute not in ASCII"), nested(200)
    history = History(first=1, second=2)
    history.secret_best = new("attribute of a dict")
    by_hand = leaf()
    by_hand.grad = new("gradient of a plain tensor")
    meter.seen = {new("attribute in a set")}
    callback, loader = make_callback(), batches()
    next(loader)
    # A product saves the weight too, which is still to be named as a weight.
    loss = (named("graph", leaf().exp()).view(16, 64) @ net.blocks[0].linear.weight).sum()
    summed = new("graph's leaf", requires_grad=True).sum()
    custom, packed = Custom.apply(leaf()), with_hooks()
    first_row, most_rows = new("view", 1024, 1024)[:1], new("view of most", 1024, 1024)[1:]
    summed.register_hook(lambda gradient, kept=new("hook of a tensor"): None)  # noqa: B008
    Node()
    loaded, finished = threading.Event(), threading.Event()
    threading.Thread(target=load, args=(loaded, finished)).start()
    loaded.wait()
    try:
        attempt("exception being handled")
    except ValueError:
        result = through_eval(
            lambda: bool(run_out(True)) if is_dump else refused(lambda: run_out(False))
        )
    finally:
        finished.set()
    print(json.dumps({"name": "kinds", "result": result, "addresses": ADDRESSES}))
    return (
        optimizer,
        chain,
        callback,
        loss,
        summed,
        custom,
        packed,
        first_row,
        most_rows,
        lambda: shared,
    )


if __name__ == "__main__":
    run_named(globals())
