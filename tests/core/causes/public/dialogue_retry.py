"""A smaller batch is retried inside the except block, where the failed batch is still alive."""

import sys

import torch
from torch import nn


class Ranker(nn.Module):
    def __init__(self):
        super().__init__()
        self.embed = nn.Embedding(30_000, 1024)
        layer = nn.TransformerEncoderLayer(1024, 16, 4096, batch_first=True)
        self.encoder = nn.TransformerEncoder(layer, 8)
        self.score = nn.Linear(1024, 1)

    def forward(self, tokens):
        return self.score(self.encoder(self.embed(tokens))[:, 0])


def forward_backward(model, tokens):
    scores = model(tokens.cuda())
    nn.functional.softplus(-scores).mean().backward()


def in_pieces(model, tokens):
    model.zero_grad()
    for piece in tokens.split(16):
        forward_backward(model, piece)


def train_step(model, optimizer, tokens):
    too_big = False
    try:
        forward_backward(model, tokens)
    except torch.OutOfMemoryError:
        print(f"skipping to pieces for a batch of {len(tokens)}")
        too_big = True
        if "--fixed" not in sys.argv:
            torch.cuda.empty_cache()
            in_pieces(model, tokens)
            too_big = False
    if too_big:
        in_pieces(model, tokens)
    nn.utils.clip_grad_norm_(model.parameters(), 0.1)
    optimizer.step()
    optimizer.zero_grad()


def main():
    with torch.device("cuda"):
        model = Ranker()
    optimizer = torch.optim.Adamax(model.parameters(), lr=5e-5)
    for size in (16, 16, 14, 16, 15, 64, 16):
        train_step(model, optimizer, torch.randint(30_000, (size, 256)))


if __name__ == "__main__":
    main()
