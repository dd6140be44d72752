"""For each count on stdin, repeats a workload that often and prints the seconds that one took:
on this thread, and of the whole process's processor time.

usage: torch_worker.py tensor|training [python|all]

The second argument turns on PyTorch's own recorder with those stacks.
"""

import random
import sys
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


def nested(inner, depth):
    """`inner` behind `depth` distinct functions, as in a real stack."""
    for level in range(depth):
        scope = {"inner": inner}
        exec(compile("def call(count):\n    inner(count)", f"layer_{level}.py", "exec"), scope)
        inner = scope["call"]
    return inner


def training():
    from transformers import AutoModelForCausalLM, LlamaConfig

    config = LlamaConfig(
        hidden_size=1024, intermediate_size=2816, num_hidden_layers=24, num_attention_heads=16
    )
    with torch.device("cuda"):
        model = AutoModelForCausalLM.from_config(config, dtype=torch.bfloat16)
    optimizer = torch.optim.AdamW(model.parameters())
    lengths = random.Random(0)

    def train(steps):
        for _ in range(steps):
            tokens = torch.zeros(4, lengths.randint(64, 1024), dtype=torch.long, device="cuda")
            model(input_ids=tokens, labels=tokens).loss.backward()
            optimizer.step()
            optimizer.zero_grad()

    return train


def main():
    torch.cuda.init()
    if len(sys.argv) > 2:
        torch.cuda.memory._record_memory_history(stacks=sys.argv[2], max_entries=HISTORY_ENTRIES)
    workload = training() if sys.argv[1] == "training" else nested(allocate_and_free, DEPTH - 3)
    for count in map(int, sys.stdin):
        wall, work = time.perf_counter(), time.process_time()
        workload(count)
        torch.cuda.synchronize()
        wall = time.perf_counter() - wall
        time.sleep(DRAIN_SECONDS)
        print(wall / count, (time.process_time() - work) / count, flush=True)


main()
