"""Trains for three steps under each way of recording, and writes NAME.pickle for each."""

import json
import sys

import torch
from torch.utils.checkpoint import checkpoint

STEPS = 3


class Net(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = torch.nn.ModuleList(torch.nn.Linear(256, 256) for _ in range(3))

    def forward(self, x):
        for layer in self.layers[1:]:
            x = layer(x).relu()
        return checkpoint(self.layers[0], x, use_reentrant=False)


def train(name):
    stacks, _, anomaly = name.partition("-")
    torch.cuda.memory._record_memory_history(stacks=stacks, clear_history=True)
    net = Net().cuda()
    optimizer = torch.optim.Adam(net.parameters())
    for _ in range(STEPS):
        optimizer.zero_grad()
        with torch.autograd.set_detect_anomaly(bool(anomaly), check_nan=False):
            loss = net(torch.ones(96, 256, device="cuda")).sum()
            loss.backward()
        optimizer.step()
    torch.cuda.memory._dump_snapshot(f"{name}.pickle")
    size = sum(parameter.grad.nbytes for parameter in net.parameters())
    print(json.dumps({"name": name, "steps": STEPS, "gradients": size}))


# cuBLAS keeps a workspace for each thread, which a snapshot without C++ frames cannot tell apart.
Net().cuda()(torch.ones(96, 256, device="cuda")).sum().backward()
for name in sys.argv[1:]:
    train(name)
