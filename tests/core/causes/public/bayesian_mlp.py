"""An optimizer's running curvature is not detached, so it chains the graph of every step."""

import sys

import torch
from torch import nn


class Network(nn.Module):
    def __init__(self):
        super().__init__()
        sizes = ((784, 1200), (1200, 1200), (1200, 10))
        self.layers = nn.ModuleList(nn.Linear(*size, bias=False) for size in sizes)

    def forward(self, hidden):
        inputs, outputs = [], []
        for layer in self.layers:
            inputs.append(hidden)
            outputs.append(layer(hidden))
            hidden = outputs[-1].relu()
        return inputs, outputs


class GaussNewton:
    def __init__(self, model):
        self.weights = list(model.parameters())
        self.precision = [torch.ones_like(weight) for weight in self.weights]

    def step(self, loss, inputs, outputs, rate):
        slopes = torch.autograd.grad(loss, outputs)
        for index, (weight, seen, slope) in enumerate(
            zip(self.weights, inputs, slopes, strict=True)
        ):
            curvature = slope.square().T @ seen.square()
            if "--fixed" in sys.argv:
                curvature = curvature.detach()
            self.precision[index] = 0.999 * self.precision[index] + 0.001 * curvature
            with torch.no_grad():
                weight -= rate * (slope.T @ seen) / self.precision[index]


def batch(size):
    return torch.empty(size, 784).cuda(), torch.zeros(size, dtype=torch.long).cuda()


def main():
    with torch.device("cuda"):
        model = Network()
    optimizer = GaussNewton(model)
    for epoch in range(12):
        for size in [1024] * 19 + [544]:
            images, labels = batch(size)
            inputs, outputs = model(images)
            loss = nn.functional.cross_entropy(outputs[-1], labels)
            optimizer.step(loss, inputs, outputs, 0.01 * 0.9**epoch)
        with torch.no_grad():
            images, labels = batch(5000)
            print(epoch, (model(images)[1][-1].argmax(1) == labels).float().mean().item())


if __name__ == "__main__":
    main()
