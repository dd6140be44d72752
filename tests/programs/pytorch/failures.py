"""Allocations that fail, sized by what the device has free."""

import ctypes
import os

import torch
from probe import MIB, free_bytes, here, point, refused, run_named, take


def share(fraction):
    """Of the memory that is free now, in whole pages of an expandable segment."""
    return int(free_bytes() * fraction) // (20 * MIB) * 20 * MIB


def retry():
    """The cache holds what the second request needs, on another stream."""
    size = share(0.6)
    with torch.cuda.stream(torch.cuda.Stream()):
        take(size)
    take(size)
    point("retry")
    torch.cuda.empty_cache()


def convolution_and_batch(fraction):
    convolution = torch.nn.Conv2d(16, 16, 3, padding=1, bias=False, device="cuda")
    convolution(torch.ones(1, 16, 8, 8, device="cuda")).sum().backward()
    torch.cuda.empty_cache()
    return convolution, torch.ones(share(fraction) // (4 * MIB), 16, 256, 256, device="cuda")


def workspace(percent):
    """Input and output fit, with little room for cuDNN's workspace."""
    convolution, batch = convolution_and_batch(percent / 100)
    output = convolution(batch)
    point("workspace", result=output[0, 0, 0, 0].item())
    output.backward(batch)
    point("workspace in backward")
    del output
    convolution(batch)  # a free comes next, as it would after an exception
    point("output dropped")


def no_engine():
    """Needs refusing_cudnn.so. The engines that would work want too large a workspace."""
    convolution, batch = convolution_and_batch(0.4)
    os.environ["CUDNN_REFUSES"] = "1"
    try:
        convolution(batch)
    except RuntimeError as error:
        point("oom", line=here() - 2, error=str(error), batch=batch.nbytes)


def convolution_output():
    """The output does not fit. The job then cuts its batch, and goes on at the same line."""
    convolution, batch = convolution_and_batch(0.7)
    for rows in (len(batch), len(batch) // 8):
        try:
            convolution(batch[:rows])
        except torch.OutOfMemoryError:
            line = here() - 2
    point("oom", line=line, requested=batch.nbytes)


def hoard():
    """Leaves holes, then asks for more than is left."""
    blocks = [take(3 * MIB) for _ in range(24)][::2]
    size = share(0.6)
    held_at, held = here(), take(size)
    line, error = here(), refused(lambda: take(size + 1))
    free, capacity = torch.cuda.mem_get_info()
    facts = {"held_at": held_at, "held": held.nbytes, "small": sum(b.nbytes for b in blocks)}
    point("oom", line=line, requested=size + 1, free=free, capacity=capacity, error=error, **facts)


def pinned(segment, request):
    """A tensor of 2 MiB keeps a segment from being released. The sizes are in MiB."""
    take(segment * MIB)
    _pin, fitted = take(2 * MIB), True
    try:
        line, _ = here(), take(request * MIB)
    except torch.OutOfMemoryError:
        line, fitted = here() - 2, False
    free, capacity = torch.cuda.mem_get_info()
    point("end", result=fitted, line=line, free=free, capacity=capacity)


def size_finder(tries):
    """Tries ever smaller sizes, none of which fits."""
    held, least = take(MIB), share(1.5)
    for left in reversed(range(tries)):
        refused(lambda size=least + 512 * left: take(size))
    point("oom", least=least, held=held.nbytes)


def fraction():
    """The cap refuses the request with no failing CUDA call."""
    torch.cuda.set_per_process_memory_fraction(200 * MIB / torch.cuda.mem_get_info()[1])
    held = take(100 * MIB)
    line, error = here(), refused(lambda: take(120 * MIB))
    point("oom", line=line, requested=120 * MIB, result=error, held=held.nbytes, free=free_bytes())


def in_capture():
    # NCCL makes a pool for each communicator, and the recorder asks pools for their size.
    on_gpu_0, pool = (ctypes.c_int * 64)(1, 0, 1, 0), ctypes.c_void_p()
    torch.zeros(1, device="cuda")
    assert ctypes.CDLL("libcuda.so.1").cuMemPoolCreate(ctypes.byref(pool), on_gpu_0) == 0
    size, values, graph = share(1.5), torch.zeros(4, device="cuda"), torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        line, error = here(), refused(lambda: take(size))
        point("oom", line=line, requested=size, error=error)
        values += 1
    graph.replay()
    point("replayed", result=values.tolist())


def beside_an_idle_graph():
    graph, size = torch.cuda.CUDAGraph(), share(0.25) >> 21 << 21
    with torch.cuda.graph(graph):
        take(size).zero_()
    line, error = here(), refused(lambda: take(share(1.5)))
    segments = torch.cuda.memory_snapshot()
    kept = sum(segment["total_size"] for segment in segments if not segment["active_size"])
    point("oom", line=line, error=error, kept=kept, size=size)


def fill_card():
    """Leaves the driver next to nothing, and PyTorch's cache enough for small tensors."""
    cached = [take(MIB) for _ in range(8)] + [take(64 * MIB)]
    held = take((free_bytes() - 4 * MIB) >> 21 << 21)
    cached.clear()
    return held


def first_error(operations):
    for operation in operations:
        try:
            operation()
        except RuntimeError as error:
            facts = {"line": operation.__code__.co_firstlineno, "free": free_bytes()}
            return point("oom", error=str(error).splitlines()[0], **facts)
    raise AssertionError("they all fitted")


def launch():
    """Each of these needs kernels that are not loaded yet."""
    values = torch.zeros(256, 256).cuda()
    _held = fill_card()
    operations = [
        lambda: values.add_(1),
        lambda: values.sort(),
        lambda: values.cumsum(0),
        lambda: values.topk(3),
        lambda: values.var(0),
        lambda: values.softmax(0),
        lambda: values.mode(),
    ]
    first_error(operations)


def blas_handle():
    values = torch.zeros(256, 256).cuda()
    _held = fill_card()
    first_error([lambda: values @ values])


def unhooked():
    """Needs CUSIM_FAIL to fail a call that has no hook."""
    stream, event = torch.cuda.Stream(), torch.cuda.Event()
    _held = take(MIB)
    event.record()
    first_error([lambda: stream.wait_event(event)])


def use_gpu(index):
    torch.cuda.set_device(index)


def cache_off():
    take(1)
    torch.cuda.empty_cache()
    torch.cuda.memory.caching_allocator_enable(False)


run_named(globals())
