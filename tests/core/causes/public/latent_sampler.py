"""Denoising a batch fits, but decoding all of its latents to full size at once does not."""

import sys

import torch
from torch import nn


class Residual(nn.Module):
    def __init__(self, inputs, outputs):
        super().__init__()
        self.body = nn.Sequential(
            nn.GroupNorm(32, inputs),
            nn.SiLU(),
            nn.Conv2d(inputs, outputs, 3, padding=1),
            nn.GroupNorm(32, outputs),
            nn.SiLU(),
            nn.Conv2d(outputs, outputs, 3, padding=1),
        )
        self.skip = nn.Identity() if inputs == outputs else nn.Conv2d(inputs, outputs, 1)

    def forward(self, hidden):
        return self.body(hidden) + self.skip(hidden)


def build_denoiser():
    down = [nn.Conv2d(4, 320, 3, padding=1), Residual(320, 320), nn.Conv2d(320, 1280, 4, 4)]
    middle = [Residual(1280, 1280) for _ in range(28)]
    up = [nn.ConvTranspose2d(1280, 320, 4, 4), Residual(320, 320), nn.Conv2d(320, 4, 1)]
    return nn.Sequential(*down, *middle, *up)


def build_decoder():
    layers = [nn.Conv2d(4, 512, 3, padding=1), Residual(512, 512)]
    for inputs, outputs in ((512, 512), (512, 256), (256, 128)):
        layers += [nn.Upsample(scale_factor=2), nn.Conv2d(inputs, inputs, 3, padding=1)]
        layers += [Residual(inputs, outputs), Residual(outputs, outputs)]
    return nn.Sequential(*layers, nn.Conv2d(128, 3, 3, padding=1))


@torch.no_grad()
def sample(denoiser, decoder, count):
    latents = torch.randn(count, 4, 64, 64, device="cuda", dtype=torch.float16)
    for _ in range(12):
        plain, prompted = denoiser(torch.cat([latents, latents])).chunk(2)
        latents = latents - 0.08 * (plain + 7.5 * (prompted - plain))
    if "--fixed" in sys.argv:
        images = torch.cat([decoder(latent) for latent in latents.split(1)])
    else:
        images = decoder(latents)
    return (images / 2 + 0.5).clamp(0, 1).cpu()


def main():
    with torch.device("cuda"):
        denoiser, decoder = build_denoiser().half().eval(), build_decoder().half().eval()
    for count in (1, 16):
        print(sample(denoiser, decoder, count).shape)


if __name__ == "__main__":
    main()
