"""Tensors whose shapes and modules the program knows."""

import torch
from probe import point
from scene import run_named
from torch import nn


def known():
    expected, kept = [], []

    def expect(tensor, **facts):
        kept.append(tensor)
        dtype = str(tensor.dtype).rpartition(".")[2]
        expected.append((tensor.data_ptr(), dict(facts, shape=list(tensor.shape), dtype=dtype)))

    model = nn.Sequential(*(nn.Sequential(nn.Linear(64, 64), nn.Tanh()) for _ in range(3))).cuda()
    for i, block in enumerate(model):
        facts = {"module": f"{i}.1", "class": "Tanh", "model": "Sequential", "repeats": 1}
        facts.update(layer=i, layers=3)
        block[1].register_forward_hook(lambda m, x, y, facts=facts: expect(y, **facts))
    model(torch.ones(5, 7, 64, device="cuda"))
    expect(torch.empty(3, 1000, dtype=torch.bfloat16, device="cuda"))
    expect(torch.empty_strided((40, 50), (1, 64), dtype=torch.int16, device="cuda"))
    resized = torch.empty(0, dtype=torch.float64, device="cuda").resize_(9, 300)
    point(tensors=expected, resized=resized.data_ptr(), weights=3 * (64 * 64 * 4 + 512))


def trained():
    from facts import convnet

    convnet()


run_named(globals())
