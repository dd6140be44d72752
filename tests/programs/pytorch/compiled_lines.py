"""Compiles a model whose lines make tensors of different widths. usage: BACKEND"""

import sys

import torch
from probe import point

ROWS = 64


class Inner(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.up = torch.nn.Linear(32, 48, bias=False)
        self.down = torch.nn.Linear(48, 80, bias=False)

    def forward(self, batch):
        wide = self.up(batch)  # 48 wide
        return self.down(wide)  # 80 wide


class Outer(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.inner = Inner()
        self.head = torch.nn.Linear(80, 112, bias=False)

    def forward(self, batch):
        hidden = self.inner(batch)  # calls the inner
        torch._dynamo.graph_break()
        return self.head(hidden)  # 112 wide


class First:
    def product(self, left, right):
        return left @ right  # the first twin


class Second:
    def product(self, left, right):
        return left @ right  # the second twin


def ones(*shape):
    return torch.ones(*shape, device="cuda")


model = torch.compile(Outer().cuda(), backend=sys.argv[1])
output = model(ones(ROWS, 32))
point("forward")
output.sum().backward()  # the backward pass
point("backward")
del output
for twin in First, Second:
    kept = torch.compile(twin().product, backend=sys.argv[1])(ones(ROWS, 8), ones(8, 144))
    point(twin.__name__)
