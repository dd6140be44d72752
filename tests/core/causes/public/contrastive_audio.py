"""Small tensors settle in the freed segment of one big tensor, which then cannot be made again."""

import sys

import torch
from torch import nn

CODES = 200_000


def build():
    layers = [nn.Linear(320, 1024)]
    for _ in range(8):
        layers += [nn.GELU(), nn.Linear(1024, 1024)]
    return nn.Sequential(*layers, nn.Linear(1024, 256))


@torch.no_grad()
def nearest_codes(features, codebook):
    similarity = features @ codebook.T
    return similarity.argmax(-1)


def main():
    with torch.device("cuda"):
        model = build()
        codebook = torch.randn(CODES, 256)
    optimizer = torch.optim.RAdam(model.parameters(), lr=4e-4)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, 1000)
    for step in range(6):
        frames = torch.empty(14_000, 320).cuda()
        features = model(frames)
        codes = nearest_codes(features, codebook)
        if "--fixed" in sys.argv:
            torch.cuda.empty_cache()
        loss = 1 - nn.functional.cosine_similarity(features, codebook[codes]).mean()
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        schedule.step()
        print(step, loss.item())


if __name__ == "__main__":
    main()
