"""Trains a small language model on sequences whose length changes at every step."""

import random

import torch
from torch import nn

VOCABULARY = 50_000

random.seed(0)
model = nn.Sequential(nn.Embedding(VOCABULARY, 1024), nn.Linear(1024, VOCABULARY)).cuda()
optimizer = torch.optim.AdamW(model.parameters())

for _ in range(30):
    length = random.randint(8_000, 22_000)
    tokens = torch.randint(VOCABULARY, (length + 1,)).cuda()
    loss = nn.functional.cross_entropy(model(tokens[:-1]), tokens[1:])
    loss.backward()
    optimizer.step()
    optimizer.zero_grad()

print("Finished.")
