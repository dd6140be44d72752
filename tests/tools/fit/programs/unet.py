"""A U-Net that segments images, under autocast with channels last, with RMSprop."""

import argparse
import json

import torch
import torch.nn.functional as F
from torch import nn

parser = argparse.ArgumentParser()
parser.add_argument("--size", type=int, required=True, help="the batch size")
parser.add_argument("--steps", type=int, default=12)
args = parser.parse_args()

WIDTHS = (64, 128, 256, 512, 1024)


def two_convolutions(inputs, outputs):
    return nn.Sequential(
        nn.Conv2d(inputs, outputs, 3, padding=1, bias=False),
        nn.BatchNorm2d(outputs),
        nn.ReLU(inplace=True),
        nn.Conv2d(outputs, outputs, 3, padding=1, bias=False),
        nn.BatchNorm2d(outputs),
        nn.ReLU(inplace=True),
    )


class UNet(nn.Module):
    def __init__(self):
        super().__init__()
        narrow = WIDTHS[:-1]
        self.first = two_convolutions(3, WIDTHS[0])
        self.downs = nn.ModuleList(two_convolutions(w, 2 * w) for w in narrow)
        self.ups = nn.ModuleList(nn.ConvTranspose2d(2 * w, w, 2, 2) for w in reversed(narrow))
        self.merges = nn.ModuleList(two_convolutions(2 * w, w) for w in reversed(narrow))
        self.last = nn.Conv2d(WIDTHS[0], 1, 1)

    def forward(self, x):
        x, skips = self.first(x), []
        for down in self.downs:
            skips.append(x)
            x = down(F.max_pool2d(x, 2))
        for up, merge in zip(self.ups, self.merges, strict=True):
            x = merge(torch.cat([skips.pop(), up(x)], dim=1))
        return self.last(x)


def dice_loss(predicted, masks):
    return 1 - (2 * (predicted * masks).sum() + 1) / (predicted.sum() + masks.sum() + 1)


with torch.device("cuda"):
    model = UNet().to(memory_format=torch.channels_last)
optimizer = torch.optim.RMSprop(model.parameters(), lr=1e-5, momentum=0.9)

for _ in range(args.steps):
    images = torch.rand(args.size, 3, 256, 256, device="cuda")
    images = images.to(memory_format=torch.channels_last)
    masks = (torch.rand(args.size, 1, 256, 256, device="cuda") > 0.5).float()
    with torch.autocast("cuda", torch.bfloat16):
        logits = model(images)
        loss = F.binary_cross_entropy_with_logits(logits, masks)
        loss = loss + dice_loss(logits.sigmoid(), masks)
    optimizer.zero_grad()
    loss.backward()
    nn.utils.clip_grad_norm_(model.parameters(), 1.0)
    optimizer.step()

print(json.dumps({"peak": torch.cuda.max_memory_allocated()}))
