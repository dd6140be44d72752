"""Each scene leaves a tensor alive, and prints its size and the lines that must be named."""

import gc
import threading

import torch
import torch.nn.functional as F
from probe import MIB, here, point, run_named, take
from torch.utils.checkpoint import checkpoint


def matrix(mebibytes, **options):
    return torch.ones(mebibytes * 256, 1024, device="cuda", **options)


def mark(name, tensor, line):
    """The allocator may add a tail to the block, so its size is looked up."""
    for segment in torch.cuda.memory_snapshot():
        for block in segment["blocks"]:
            if block["address"] == tensor.untyped_storage().data_ptr():
                point(name, size=block["size"], line=line)


def forward():
    x = matrix(2)
    norm = torch.nn.LayerNorm(1024, device="cuda")
    mark("empty", torch.empty(MIB, device="cuda"), here())
    mark("to", x.half(), here())
    mark("div", x / x, here())
    mark("softmax", F.softmax(x, dim=-1), here())
    mark("module", norm(x), here())
    mark("underscores", torch.native_layer_norm(x, [1024], None, None, 1e-5)[0], here())
    mark("in place", torch.empty(0, device="cuda").resize_(MIB), here())


def pinned():
    line, tensor = here(), torch.ones(MIB).pin_memory()
    point("pinned", line=line, size=tensor.nbytes)


class Triple(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        return x * 3

    @staticmethod
    def backward(ctx, gradient):
        Triple.line, result = here(), gradient * 3
        return result


def leaf_and_loss(function):
    x = matrix(2, requires_grad=True)
    return x, function(x).square().sum()


def backward():
    x, loss = leaf_and_loss(torch.sin)
    line, _ = here(), loss.backward()
    mark("backward", x.grad, line)

    x, loss = leaf_and_loss(torch.tanh)
    mark("grad", torch.autograd.grad(loss, x)[0], here())

    for name, reentrant in (("checkpoint", False), ("reentrant checkpoint", True)):
        x, loss = leaf_and_loss(lambda x, r=reentrant: checkpoint(torch.exp, x, use_reentrant=r))
        line, _ = here(), loss.backward()
        mark(name, x.grad, line)

    x, loss = leaf_and_loss(Triple.apply)
    line, _ = here(), loss.backward()
    mark("function", x.grad, Triple.line)
    point("function's caller", line=line)


def recomputation():
    """What a checkpoint computes again in backward belongs to the line that computes it."""

    def block(x):
        line, y = here(), x.cos()
        if torch._C._current_graph_task_id() != -1:
            mark("recomputed", y, line)
        return y.sin()

    _, loss = leaf_and_loss(lambda x: checkpoint(block, x, use_reentrant=False))
    loss.backward()


def failed_backward():
    """An exception leaves backward() without returning from it."""
    x, loss = leaf_and_loss(torch.sin)
    x.register_hook(lambda _: 1 / 0)
    try:
        loss.backward()
    except ZeroDivisionError:
        x, loss = leaf_and_loss(torch.sigmoid)
        line, _ = here(), loss.backward()
        mark("after an exception", x.grad, line)


def overlapping_backward():
    """Another thread's backward() begins first, and ends in the middle of this one's second."""
    entered, released = threading.Event(), threading.Event()

    def pause(_):
        entered.set()
        released.wait()

    def end_other(_):
        released.set()
        other.join()

    on_host = torch.ones(1, requires_grad=True)
    on_host.register_hook(pause)
    other = threading.Thread(target=lambda: on_host.sum().backward())
    other.start()
    entered.wait()
    x, loss = leaf_and_loss(torch.cosh)
    loss.backward()
    mark("overlapped", x.grad, None)

    x, loss = leaf_and_loss(torch.sinh)
    loss = loss.cpu()
    loss.register_hook(end_other)
    line, _ = here(), loss.backward()
    mark("outlasting", x.grad, line)


def collector():
    gc.collect()
    gc.disable()
    cycle = [take(777 * 512)]
    cycle.append(cycle)
    del cycle
    take(778 * 512)
    gc.collect()
    take(779 * 512)
    gc.enable()


run_named(globals())
