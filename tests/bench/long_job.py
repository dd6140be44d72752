"""Makes a long trace: for each line on its input, about that many more events.

usage: long_job.py steady|ragged|churn
The first two train a small transformer. The last only allocates, which fills a ring far sooner.
"""

import random
import sys

import cutrace
import torch

LONGEST, VOCABULARY, WIDTH = 512, 8000, 512

layer = torch.nn.TransformerEncoderLayer(WIDTH, 8, 4 * WIDTH, batch_first=True)
model = torch.nn.Sequential(
    torch.nn.Embedding(VOCABULARY, WIDTH),
    torch.nn.TransformerEncoder(layer, 6),
    torch.nn.Linear(WIDTH, VOCABULARY),
).cuda()
optimizer = torch.optim.AdamW(model.parameters())
lengths = random.Random(0)


def churn():
    kept = [torch.empty(lengths.randint(1, 1 << 22), device="cuda") for _ in range(500)]
    lengths.shuffle(kept)


def train():
    length = LONGEST if sys.argv[1] == "steady" else lengths.randint(64, LONGEST)
    tokens = torch.zeros(16, length, dtype=torch.long, device="cuda")
    torch.nn.functional.cross_entropy(model(tokens).flatten(0, 1), tokens.flatten()).backward()
    optimizer.step()
    optimizer.zero_grad()


def events():
    return 2 * torch.cuda.memory_stats()["allocation.all.allocated"]


for line in sys.stdin:
    goal = events() + int(line)
    while events() < goal:
        for _ in range(10):
            churn() if sys.argv[1] == "churn" else train()
    cutrace.dump()
    print(events(), flush=True)
