"""The loss is summed over chunks of 1,024 tokens, and the graph of every chunk is kept."""

import argparse
import json

import torch
import torch.nn.functional as F
from torch import nn

parser = argparse.ArgumentParser()
parser.add_argument("--size", type=int, required=True, help="the batch size")
parser.add_argument("--steps", type=int, default=12)
args = parser.parse_args()

VOCABULARY, WIDTH, LENGTH, CHUNK = 128256, 1024, 640, 1024

with torch.device("cuda"):
    layer = nn.TransformerEncoderLayer(WIDTH, 16, 4 * WIDTH, batch_first=True)
    body = nn.Sequential(
        nn.Embedding(VOCABULARY, WIDTH), nn.TransformerEncoder(layer, 4, enable_nested_tensor=False)
    ).bfloat16()
    head = nn.Linear(WIDTH, VOCABULARY, bias=False).bfloat16()
optimizer = torch.optim.AdamW([*body.parameters(), *head.parameters()], fused=True)

for _ in range(args.steps):
    tokens = torch.randint(VOCABULARY, (args.size, LENGTH), device="cuda")
    hidden = body(tokens).flatten(0, 1)
    loss = 0
    for rows, labels in zip(hidden.split(CHUNK), tokens.flatten().split(CHUNK), strict=True):
        loss += F.cross_entropy(head(rows).float(), labels, reduction="sum")  # mark: off-curve
    (loss / tokens.numel()).backward()
    optimizer.step()
    optimizer.zero_grad()

print(json.dumps({"peak": torch.cuda.max_memory_allocated()}))
