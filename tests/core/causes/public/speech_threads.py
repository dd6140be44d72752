"""PyTorch's idle cache fills the card, so a new thread cannot create its cuBLAS handle."""

import sys
from concurrent.futures import ThreadPoolExecutor

import torch
from torch import nn


def build():
    blocks = [nn.Linear(80, 1024)]
    for _ in range(6):
        blocks += [nn.LayerNorm(1024), nn.Linear(1024, 4096), nn.SiLU(), nn.Linear(4096, 1024)]
    return nn.Sequential(*blocks, nn.Linear(1024, 512)).eval()


@torch.inference_mode()
def transcribe(model, frames):
    features = torch.empty(frames, 80).cuda()
    return model(features).argmax(-1).cpu()


def main():
    with torch.device("cuda"):
        model = build()
    for frames in (3000, 9000, 6000, 15_000, 22_000, 8000, 31_000, 42_000, 12_000, 3000):
        transcribe(model, frames)

    sessions = []
    for _ in range(12):
        if "--fixed" in sys.argv:
            torch.cuda.empty_cache()
        sessions.append(ThreadPoolExecutor(1))
        for session in sessions[-2:]:
            session.submit(transcribe, model, 500).result()


if __name__ == "__main__":
    main()
