"""The last batch's inputs are still on the GPU when the next batch is copied there."""

import sys

import torch
from torch import nn


class Policy(nn.Module):
    def __init__(self):
        super().__init__()
        layers = [nn.Conv2d(7, 32, 8, 8)]
        for width in (32, 64, 128):
            layers += [nn.BatchNorm2d(width), nn.ReLU(True), nn.Conv2d(width, width * 2, 3, 2, 1)]
        self.features = nn.Sequential(*layers, nn.AdaptiveAvgPool2d(1), nn.Flatten())
        self.waypoints = nn.Linear(257, 10)

    def forward(self, view, speed):
        return self.waypoints(torch.cat([self.features(view), speed], 1))


def loader(batches):
    for _ in range(batches):
        yield torch.empty(640, 7, 320, 320), torch.rand(640, 1), torch.rand(640, 10)


def run_epoch(model, batches, optimizer=None):
    model.train(optimizer is not None)
    losses = []
    for batch in loader(batches):
        view, speed, route = (part.cuda() for part in batch)
        with torch.set_grad_enabled(model.training):
            loss = (model(view, speed) - route).abs().mean()
        if optimizer:
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
        losses.append(loss.item())
        if "--fixed" in sys.argv:
            del view, speed, route
    return sum(losses) / len(losses)


def main():
    with torch.device("cuda"):
        model = Policy()
    optimizer = torch.optim.Adam(model.parameters(), lr=1e-4)
    print("dry run:", run_epoch(model, 1))
    for epoch in range(2):
        print(epoch, run_epoch(model, 6, optimizer), run_epoch(model, 2))


if __name__ == "__main__":
    main()
