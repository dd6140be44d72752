"""Trains a model under torch.compile, in the way that the argument names, and prints its sizes."""

import json
import sys
import time

import torch

STEPS = 6
OPTIONS = {
    "aot_eager": {"backend": "aot_eager"},
    "inductor": {},
    "graphs": {"mode": "reduce-overhead"},
}


def point(name, **sizes):
    print(json.dumps({"name": name, "time": time.monotonic_ns(), "steps": STEPS, **sizes}))


def size(tensors):
    return sum(tensor.nbytes for tensor in tensors if tensor.is_cuda)


layers = [torch.nn.Linear(256, 256), torch.nn.GELU(), torch.nn.Linear(256, 256)]
model = torch.nn.Sequential(*layers).cuda()
compiled = torch.compile(model, **OPTIONS[sys.argv[1]])
optimizer = torch.optim.AdamW(model.parameters())
for step in range(STEPS):
    optimizer.zero_grad()
    batch = torch.ones(96, 256, device="cuda")
    before = torch.cuda.memory_allocated()
    output = compiled(batch)
    point(f"forward{step}", activations=torch.cuda.memory_allocated() - before)
    output.sum().backward()
    del output
    optimizer.step()
point(
    "end",
    weights=size(model.parameters()),
    gradients=size(parameter.grad for parameter in model.parameters()),
    optimizer_state=size(t for state in optimizer.state.values() for t in state.values()),
)
