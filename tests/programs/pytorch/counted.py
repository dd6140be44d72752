"""Runs a script into its OOM, and prints what PyTorch's own counters said along the way."""

import json
import runpy
import sys
import traceback

import torch
from torch.optim.optimizer import register_optimizer_step_post_hook

script = sys.argv[1]
steps = []


def count_step(*_):
    steps.append({"end": torch.cuda.memory_allocated(), "peak": torch.cuda.max_memory_allocated()})
    torch.cuda.reset_peak_memory_stats()


def count_failure(device, request, limit, free):
    """PyTorch calls this before it unwinds, while the failing operator still has its tensors."""
    held = {"allocated": torch.cuda.memory_allocated(), "reserved": torch.cuda.memory_reserved()}
    failure.update(held, request=request, free=free)


failure = {"name": "failure", "steps": steps}
register_optimizer_step_post_hook(count_step)
torch.cuda.init()
torch._C._cuda_attach_out_of_memory_observer(count_failure)
try:
    runpy.run_path(script, run_name="__main__")
except torch.OutOfMemoryError as error:
    frames = traceback.extract_tb(error.__traceback__)
    (failure["line"],) = [frame.lineno for frame in frames if frame.filename == script]
    print(json.dumps(failure))
