"""Workloads that put the caching allocator in many states, in about 2 GiB."""

import os
import random
from concurrent.futures import ThreadPoolExecutor

import torch
from probe import MIB, point, run_named, take
from torch import nn
from torch.nn.attention import SDPBackend, sdpa_kernel


def train(steps):
    """Batches vary in size, and points fall inside forward and backward too."""
    stem = nn.Sequential(nn.Conv1d(16, 256, 3, padding=1), nn.BatchNorm1d(256), nn.GELU())
    layers = [nn.TransformerEncoderLayer(256, 4, 2048, batch_first=True) for _ in range(2)]
    model = nn.ModuleList([stem, *layers]).cuda()
    optimizer = torch.optim.AdamW(model.parameters())
    lengths = random.Random(steps)
    for step in range(steps):
        hidden = stem(torch.randn(8, 16, lengths.randrange(64, 512), device="cuda")).mT
        for layer in layers:
            with sdpa_kernel(SDPBackend.MATH):  # the others' gradients differ from run to run
                hidden = layer(hidden)
            hidden.register_hook(lambda _: point("backward"))
        point("forward", then_empty_cache=step % 3 == 1)
        loss = hidden.square().mean()
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        point("step", result=loss.item(), then_empty_cache=step % 3 == 2)


def random_size(chance):
    low, high = chance.choice([(1, 4096), (4096, MIB), (MIB, 10 * MIB), (10 * MIB, 64 * MIB)])
    return chance.randint(low, high)


def use_on(stream, tensor):
    with torch.cuda.stream(stream):
        torch.cuda._sleep(2_000_000)  # on a GPU, this is what makes the event late
    tensor.record_stream(stream)


def shuffle(seed, points):
    """Random allocations and frees on three streams, some of them used on other streams."""
    chance = random.Random(seed)
    streams = [torch.cuda.current_stream(), torch.cuda.Stream(), torch.cuda.Stream()]
    live = []
    for index in range(points):
        for _ in range(chance.randrange(1, 120)):
            if chance.random() < len(live) / 60:
                doomed = live.pop(chance.randrange(len(live)))
                for stream in chance.sample(streams, chance.choice([0, 0, 1, 3])):
                    use_on(stream, doomed)
                del doomed
            else:
                with torch.cuda.stream(chance.choice(streams[:1] * 4 + streams)):
                    live.append(take(random_size(chance)))
            if chance.random() < 0.1:  # these are not the allocator's, and delay no free
                chance.choice([torch.Event, torch.cuda.Event])().record()
        point("shuffle", then_empty_cache=index % 3 == 2)


def pressure(seed, points):
    """Keeps the device nearly full, so that cache flushes, retries and OOMs come often."""
    chance, live, room = random.Random(seed), [], torch.cuda.mem_get_info()[0]
    side = torch.cuda.Stream()
    for _ in range(points):
        for _ in range(20):
            try:
                live.append(take(chance.choice([random_size(chance), chance.randrange(room // 4)])))
            except torch.OutOfMemoryError:
                use_on(side, live.pop(chance.randrange(len(live))))
                del live[chance.randrange(3) :: 3]
        point("pressure")


def two_devices():
    """DataParallel's threads, and autograd's one for each device."""
    model = nn.DataParallel(nn.Sequential(nn.Linear(512, 4096), nn.GELU()).cuda())
    output = model(torch.ones(2048, 512, device="cuda"))
    for index in (0, 1):
        with torch.cuda.device(index):
            point("forward", device=index)
    output.sum().backward()
    for index in (0, 1):
        with torch.cuda.device(index):
            point("backward", device=index)


def many_streams():
    """One block waits for 24 streams, and the first of them is the last to finish."""
    streams = [torch.cuda.Stream() for _ in range(24)]
    for slow in (streams[0], streams[11], streams[-1]):
        block = take(30 * MIB)
        for stream in streams:
            use_on(stream, block)
        del block
        for stream in streams:
            if stream is not slow:
                stream.synchronize()
        take(1)
        point("one stream left")
        slow.synchronize()
        take(1)
        point("no stream left")


def graph():
    matrix = torch.randn(1024, 1024, device="cuda")
    side = torch.cuda.Stream()
    side.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(side):
        matrix @ matrix
    captured = torch.cuda.CUDAGraph()
    with torch.cuda.graph(captured, stream=side):
        product = (matrix @ matrix).relu() + 1
        take(50 * MIB)
        point("capturing")
    captured.replay()
    point("replayed", result=product.sum().item())
    del captured, product
    torch.cuda.empty_cache()
    point("graph gone")


def streams_in_capture():
    """PyTorch records no event for this free until the capture is over, so it looks complete."""
    side = torch.cuda.Stream()
    with torch.cuda.graph(torch.cuda.CUDAGraph()):
        block = take(30 * MIB).zero_()
        block.record_stream(side)
        del block
        point("deferred")
    take(1)
    torch.cuda.synchronize()
    take(1)
    point("after the capture")


def memory_pool():
    pool = torch.cuda.MemPool()
    with torch.cuda.use_mem_pool(pool):
        blocks = [take(size) for size in (100, 3 * MIB, 5 * MIB, 40 * MIB)]
    del blocks[1]
    blocks.append(take(3 * MIB))
    point("pool in use")
    del blocks, pool
    torch.cuda.empty_cache()
    point("pool gone")


def threads():
    def churn(seed):
        chance, live = random.Random(seed), [None] * 6
        for _ in range(2000):
            live[chance.randrange(len(live))] = take(random_size(chance) // 4 + 1)
        return live

    with ThreadPoolExecutor(4) as pool:
        kept = list(pool.map(churn, range(4)))
    point("threads", blocks=len(kept))


def profiler():
    with torch.profiler.profile(profile_memory=True) as profile:
        (take(3 * MIB).float() * 2).sum()
    events = profile.profiler.kineto_results.events()
    sizes = [e.nbytes() for e in events if e.name() == "[memory]" and e.device_index() >= 0]
    point("profiler", result=sizes)


def history():
    # By default PyTorch names C++ frames with addr2line, and hangs where there is none.
    os.environ["TORCH_SYMBOLIZE_MODE"] = "dladdr"
    torch.cuda.memory._record_memory_history()
    (take(3 * MIB).float() * 2).sum()
    trace = torch.cuda.memory._snapshot()["device_traces"][0]
    torch.cuda.memory._record_memory_history(None)
    lines = [[f["line"] for f in e["frames"] if f["filename"] == __file__] for e in trace]
    point(
        "history", result=[[e["action"], e["size"], at] for e, at in zip(trace, lines, strict=True)]
    )


run_named(globals())
