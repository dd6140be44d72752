"""Jobs that note PyTorch's counters and block map as they go."""

import platform
import random

import torch
from probe import MIB, point, take
from scene import note, run_named


def train():
    encoder = torch.nn.TransformerEncoderLayer(256, 4)
    model = torch.nn.Sequential(torch.nn.Linear(64, 256), encoder, torch.nn.Linear(256, 8)).cuda()
    optimizer = torch.optim.AdamW(model.parameters())
    for length in (128, 40, 200):
        loss = model(torch.randn(length, 16, 64, device="cuda")).sum()
        point()
        loss.backward()
        point()
        optimizer.step()
        optimizer.zero_grad(set_to_none=True)
        point()


def shuffle(streams=()):
    generator = random.Random(7)
    held = []
    for step in range(1500):
        draw = generator.random()
        if held and draw < 0.2 + len(held) / 100:
            held.pop(generator.randrange(len(held)))
        else:
            held.append(take(int(2 ** generator.uniform(0, 25.5))))
            for stream in streams:
                if generator.random() < 0.2:
                    held[-1].record_stream(stream)
        if step % 25 == 24:
            point(then_empty_cache=step % 100 == 99)


def train_and_shuffle():
    train()
    shuffle()


def shuffle_across_streams():
    shuffle([torch.cuda.Stream() for _ in range(3)])


def graph():
    matrix = torch.randn(1024, 1024, device="cuda")
    matrix @ matrix
    captured = torch.cuda.CUDAGraph()
    with torch.cuda.graph(captured):
        product = (matrix @ matrix).relu()
        point()
    captured.replay()
    del captured, product
    torch.cuda.empty_cache()
    point()


def describe_device():
    device = torch.cuda.get_device_properties(0)
    note("device", result=[device.total_memory, device.major, device.multi_processor_count])
    note("versions", result=[torch.__version__, torch.version.cuda, platform.python_version()])


def memory_of(event):
    return getattr(event, "device_memory_usage", None) or event.cuda_memory_usage


def profile():
    with torch.autograd.profiler.profile(profile_memory=True) as profiler:
        take(3 * MIB + 512)
    note("profiler", result=max(memory_of(event) for event in profiler.function_events))


run_named(globals())
