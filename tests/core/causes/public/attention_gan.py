"""Self-attention over every pixel of a large feature map asks for many times the card's memory."""

import sys

import torch
from torch import nn


class PixelAttention(nn.Module):
    def __init__(self, width):
        super().__init__()
        self.query = nn.Conv2d(width, width // 8, 1)
        self.key = nn.Conv2d(width, width // 8, 1)
        self.value = nn.Conv2d(width, width, 1)
        self.gain = nn.Parameter(torch.zeros(()))

    def forward(self, image):
        affinity = torch.bmm(self.query(image).flatten(2).mT, self.key(image).flatten(2))
        mixed = torch.bmm(self.value(image).flatten(2), affinity.softmax(-1).mT)
        return image + self.gain * mixed.view_as(image)


def build_generator(attend_at):
    layers, width, side = [nn.ConvTranspose2d(128, 1024, 4)], 1024, 4
    while side < 256:
        narrower, side = max(width // 2, 64), side * 2
        layers += [nn.ConvTranspose2d(width, narrower, 4, 2, 1), nn.BatchNorm2d(narrower)]
        layers += [nn.ReLU(), PixelAttention(narrower) if side == attend_at else nn.Identity()]
        width = narrower
    return nn.Sequential(*layers, nn.Conv2d(width, 3, 3, padding=1), nn.Tanh())


def build_critic():
    layers = []
    for inputs, outputs in ((3, 64), (64, 128), (128, 256), (256, 512)):
        layers += [nn.Conv2d(inputs, outputs, 4, 2, 1), nn.LeakyReLU(0.1)]
    return nn.Sequential(*layers, nn.Conv2d(512, 1, 4))


def main():
    with torch.device("cuda"):
        generator = build_generator(32 if "--fixed" in sys.argv else 256)
        critic = build_critic()
    paint = torch.optim.Adam(generator.parameters(), 1e-4, (0.0, 0.9))
    judge = torch.optim.Adam(critic.parameters(), 4e-4, (0.0, 0.9))
    for _ in range(3):
        real_loss = (1 - critic(torch.empty(16, 3, 256, 256).cuda())).relu().mean()
        fake = generator(torch.randn(16, 128, 1, 1).cuda())
        judge.zero_grad()
        (real_loss + (1 + critic(fake.detach())).relu().mean()).backward()
        judge.step()
        paint.zero_grad()
        (-critic(fake).mean()).backward()
        paint.step()


if __name__ == "__main__":
    main()
