"""For each count on stdin, repeats a workload that often and prints the seconds that one took:
on this thread, and of the whole process's processor time.

usage: torch_worker.py WORKLOAD [python|all]

A workload is a function of this file. The second argument turns on PyTorch's own recorder with
those stacks.
"""

import contextlib
import os
import random
import sys
import threading
import time

import torch

DEPTH = 40
DRAIN_SECONDS = 0.11  # the recorder looks at its queue at least every 0.1 s
# Without a limit its history would grow for as long as the job runs.
HISTORY_ENTRIES = 100_000


def allocate_and_free(count):
    empty, device = torch.empty, torch.device("cuda", 0)
    for _ in range(count):
        empty(1024, device=device)


def nested(inner, depth, name="layer"):
    """`inner` behind `depth` distinct functions, as in a real stack."""
    for level in range(depth):
        scope = {"inner": inner}
        exec(compile("def call(count):\n    inner(count)", f"{name}_{level}.py", "exec"), scope)
        inner = scope["call"]
    return inner


def tensor():
    return nested(allocate_and_free, DEPTH - 3)


def launch():
    values = torch.zeros(32, device="cuda")

    def add(count):
        for _ in range(count):
            values.add_(1)

    return add


def oom():
    held = []

    def hold(count):
        held.extend(torch.empty(1024, device="cuda") for _ in range(count))

    for site in range(1000):
        nested(hold, DEPTH - 4, f"site_{site}")(100)

    def fail(count):
        for _ in range(count):
            with contextlib.suppress(torch.OutOfMemoryError):
                held.append(torch.empty(1 << 40, device="cuda"))

    return fail


def plain_training():
    """Needs no package but PyTorch."""
    kind = {"device": "cuda", "dtype": torch.bfloat16}
    layer = torch.nn.TransformerEncoderLayer(1024, 16, 4096, batch_first=True, **kind)
    model = torch.nn.TransformerEncoder(layer, 12)
    optimizer = torch.optim.AdamW(model.parameters())

    def train(steps):
        for _ in range(steps):
            model(torch.randn(8, 512, 1024, **kind)).square().mean().backward()
            optimizer.step()
            optimizer.zero_grad()

    return train


def small_model():
    """Its forward pass is short, so that whatever a thread costs at its start weighs much."""
    layer = torch.nn.TransformerEncoderLayer(64, 4, 128, batch_first=True, device="cuda")
    model = torch.nn.TransformerEncoder(layer, 12, enable_nested_tensor=False)
    return model, torch.zeros(2, 16, 64, device="cuda")


def kept_thread():
    model, batch = small_model()

    def serve(count):
        for _ in range(count):
            model(batch)

    return serve


def new_threads(at_once=1):
    request, sizes = kept_thread(), random.Random(0)

    def serve(count):
        for _ in range(count // at_once):
            threads = [threading.Thread(target=request, args=[1]) for _ in range(at_once)]
            for thread in threads:
                # Or the C library would give each thread the stack of the one before.
                threading.stack_size(sizes.randint(16, 128) << 16)
                thread.start()
            for thread in threads:
                thread.join()

    return serve


def overlapping_threads():
    return new_threads(at_once=24)


def replicas(at_once=4):
    """As in DataParallel. These threads run no line of this file."""
    model, batch = small_model()

    def serve(count):
        for _ in range(count // at_once):
            torch.nn.parallel.parallel_apply([model] * at_once, [batch] * at_once)

    return serve


def large_training():
    return training(width=2048, depth=16, shortest=1024)


def training(width=1024, depth=24, shortest=64):
    from transformers import AutoModelForCausalLM, LlamaConfig

    config = LlamaConfig(
        hidden_size=width,
        intermediate_size=width * 11 // 4,
        num_hidden_layers=depth,
        num_attention_heads=16,
    )
    with torch.device("cuda"):
        model = AutoModelForCausalLM.from_config(config, dtype=torch.bfloat16)
    optimizer = torch.optim.AdamW(model.parameters())
    lengths = random.Random(0)

    def train(steps):
        for _ in range(steps):
            shape = 4, lengths.randint(shortest, 1024)
            tokens = torch.randint(config.vocab_size, shape, device="cuda")
            model(input_ids=tokens, labels=tokens).loss.backward()
            optimizer.step()
            optimizer.zero_grad()

    return train


def main():
    torch.cuda.init()
    if len(sys.argv) > 2:
        torch.cuda.memory._record_memory_history(stacks=sys.argv[2], max_entries=HISTORY_ENTRIES)
    workload = globals()[sys.argv[1]]()
    # Training is judged by wall time alone, which the recorder's threads touch only on few cores.
    must_drain = not sys.argv[1].endswith("training") or len(os.sched_getaffinity(0)) < 8
    for count in map(int, sys.stdin):
        wall, work = time.perf_counter(), time.process_time()
        workload(count)
        torch.cuda.synchronize()
        wall = time.perf_counter() - wall
        if must_drain:
            time.sleep(DRAIN_SECONDS)
        work = time.process_time() - work
        print(wall / max(count, 1), work / max(count, 1), flush=True)


main()
