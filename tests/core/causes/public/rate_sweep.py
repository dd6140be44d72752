"""The scheduler's lambda refers to its trial, so finished trials wait for the garbage collector."""

import sys

import torch
from torch import nn


class Trial:
    def __init__(self, rate, warmup):
        self.warmup = warmup
        with torch.device("cuda"):
            layers = [m for _ in range(6) for m in (nn.Linear(4096, 4096), nn.ReLU())]
            self.model = nn.Sequential(*layers, nn.Linear(4096, 100))
        self.optimizer = torch.optim.Adam(self.model.parameters(), rate)
        if "--fixed" in sys.argv:
            self.schedule = self.scheduled(lambda step: min(1, (step + 1) / warmup))
        else:
            self.schedule = self.scheduled(lambda step: min(1, (step + 1) / self.warmup))

    def scheduled(self, factor):
        return torch.optim.lr_scheduler.LambdaLR(self.optimizer, factor)

    def loss(self):
        features, labels = torch.empty(256, 4096).cuda(), torch.randint(100, (256,)).cuda()
        return nn.functional.cross_entropy(self.model(features), labels)

    def run(self):
        for _ in range(8):
            self.optimizer.zero_grad()
            self.loss().backward()
            self.optimizer.step()
            self.schedule.step()
        with torch.no_grad():
            return sum(self.loss().item() for _ in range(3)) / 3


def main():
    scores = {}
    for rate in (1e-2, 3e-3, 1e-3, 3e-4, 1e-4):
        for warmup in (1, 2, 4, 8):
            scores[rate, warmup] = Trial(rate, warmup).run()
    print(min(scores, key=scores.get))


if __name__ == "__main__":
    main()
