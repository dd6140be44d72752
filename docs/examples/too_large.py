"""Trains a Transformer encoder on a batch that is too large for a GPU of 16 GiB."""

import torch
from torch import nn

BATCH_SIZE = 128

layer = nn.TransformerEncoderLayer(1024, 16, 4096, batch_first=True, device="cuda")
model = nn.TransformerEncoder(layer, num_layers=12)
optimizer = torch.optim.AdamW(model.parameters())

for _ in range(3):
    inputs = torch.randn(BATCH_SIZE, 256, 1024, device="cuda")
    loss = nn.functional.mse_loss(model(inputs), inputs)
    loss.backward()
    optimizer.step()
    optimizer.zero_grad()

print("Finished.")
