"""Trains on documents that are padded to the longest in their batch. One is far too long."""

import torch
from torch import nn
from torch.nn.utils.rnn import pad_sequence

torch.manual_seed(0)
documents = [torch.randint(1000, (length,)) for length in torch.randint(300, 500, (960,)).tolist()]
documents[700] = torch.randint(1000, (6000,))

layer = nn.TransformerEncoderLayer(768, 12, 3072, batch_first=True, device="cuda")
encoder = nn.TransformerEncoder(layer, num_layers=4)
model = nn.Sequential(nn.Embedding(1000, 768), encoder, nn.Linear(768, 1000)).cuda()
optimizer = torch.optim.AdamW(model.parameters())

for start in range(0, len(documents), 32):
    batch = documents[start : start + 32]
    tokens = pad_sequence(batch, batch_first=True).cuda()
    loss = nn.functional.cross_entropy(model(tokens).transpose(1, 2), tokens)
    loss.backward()
    optimizer.step()
    optimizer.zero_grad()

print("Finished.")
