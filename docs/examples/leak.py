"""Trains a small language model, and keeps each step's predictions to save at the end."""

import torch
from torch import nn

VOCABULARY = 32_000

model = nn.Sequential(nn.Embedding(VOCABULARY, 512), nn.Linear(512, VOCABULARY)).cuda()
optimizer = torch.optim.AdamW(model.parameters())
batches = torch.randint(VOCABULARY, (100, 2049))
predictions = []

for batch in batches:
    tokens = batch.cuda()
    logits = model(tokens[:-1])
    loss = nn.functional.cross_entropy(logits, tokens[1:])
    loss.backward()
    optimizer.step()
    optimizer.zero_grad()
    predictions.append(logits.detach())

guesses = torch.stack([scores.argmax(-1).cpu() for scores in predictions])
torch.save(guesses, "guesses.pt")
print("Finished.")
