"""Trains a transformer or a convnet in plain PyTorch, at a batch size that `cutrace fit` picks."""

import argparse
import json

import torch
import torch.nn.functional as F
from torch import nn

VOCABULARY, WIDTH, LENGTH = 8192, 512, 128


def transformer(size):
    layer = nn.TransformerEncoderLayer(WIDTH, 8, 4 * WIDTH, batch_first=True, norm_first=True)
    layers = nn.TransformerEncoder(layer, 4, enable_nested_tensor=False)
    model = nn.Sequential(nn.Embedding(VOCABULARY, WIDTH), layers, nn.Linear(WIDTH, VOCABULARY))

    def loss():
        tokens = torch.randint(VOCABULARY, (size, LENGTH), device="cuda")
        with torch.autocast("cuda", torch.float16):
            return F.cross_entropy(model(tokens).flatten(0, 1), tokens.flatten())

    return loss, torch.optim.AdamW(model.parameters(), lr=1e-5)


def convnet(size):
    """Its kernels and strides differ, since cuDNN's workspaces do with them."""
    layers, inputs = [], 3
    shapes = (64, 7, 2), (64, 3, 1), (256, 1, 1), (128, 3, 2), (128, 5, 1), (256, 3, 2), (512, 3, 1)
    for outputs, kernel, stride in shapes:
        layers.append(nn.Conv2d(inputs, outputs, kernel, stride, kernel // 2, bias=False))
        layers += [nn.BatchNorm2d(outputs), nn.ReLU(inplace=True)]
        inputs = outputs
    model = nn.Sequential(*layers, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(inputs, 100))

    def loss():
        images = torch.randn(size, 3, 128, 128, device="cuda")
        return F.cross_entropy(model(images), torch.randint(100, (size,), device="cuda"))

    return loss, torch.optim.SGD(model.parameters(), lr=0.01, momentum=0.9)


parser = argparse.ArgumentParser()
parser.add_argument("model", choices=["transformer", "convnet"])
parser.add_argument("--benchmark", action="store_true")
parser.add_argument("--size", type=int, required=True)
parser.add_argument("--steps", type=int, default=12)
given = parser.parse_args()

torch.backends.cudnn.benchmark = given.benchmark
with torch.device("cuda"):
    loss, optimizer = globals()[given.model](given.size)
for step in range(given.steps):
    loss().backward()
    optimizer.step()
    optimizer.zero_grad()
    # The log then shows whether a peak is only that of cuDNN's search in the first step.
    print(f"step {step}: {torch.cuda.max_memory_allocated()} bytes at most so far")
print(json.dumps({"peak": torch.cuda.max_memory_allocated()}))
