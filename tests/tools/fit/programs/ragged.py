"""Each batch is padded to its longest sample, so the data decide how much memory it takes."""

import argparse
import json
import random

import torch
import torch.nn.functional as F
from torch import nn
from torch.nn.utils.rnn import pad_sequence
from torch.utils.data import DataLoader

parser = argparse.ArgumentParser()
parser.add_argument("--size", type=int, required=True, help="the batch size")
parser.add_argument("--steps", type=int, default=12)
args = parser.parse_args()

VOCABULARY, WIDTH = 30522, 768

with torch.device("cuda"):
    layer = nn.TransformerEncoderLayer(WIDTH, 12, 4 * WIDTH, batch_first=True)
    model = nn.Sequential(
        nn.Embedding(VOCABULARY, WIDTH, padding_idx=0),
        nn.TransformerEncoder(layer, 6, enable_nested_tensor=False),
        nn.Linear(WIDTH, 9),
    )
optimizer = torch.optim.AdamW(model.parameters(), lr=5e-5)

chance = random.Random(1)
lengths = [min(int(chance.lognormvariate(5.8, 0.7)), 2048) for _ in range(args.size * args.steps)]
documents = [torch.randint(1, VOCABULARY, (length,)) for length in lengths]


def pad(samples):
    return pad_sequence(samples, batch_first=True)


for tokens in DataLoader(documents, batch_size=args.size, collate_fn=pad):
    logits = model(tokens.cuda())  # mark: off-curve
    F.cross_entropy(logits.flatten(0, 1), (tokens % 9).flatten().cuda()).backward()
    optimizer.step()
    optimizer.zero_grad()

print(json.dumps({"peak": torch.cuda.max_memory_allocated()}))
