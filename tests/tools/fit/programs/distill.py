"""A student in float32 learns the logits of a frozen teacher in bfloat16."""

import argparse
import json

import torch
import torch.nn.functional as F
from torch import nn

parser = argparse.ArgumentParser()
parser.add_argument("--size", type=int, required=True, help="the batch size")
parser.add_argument("--steps", type=int, default=12)
args = parser.parse_args()

VOCABULARY, LENGTH, TEMPERATURE = 30522, 256, 2.0


class Encoder(nn.Module):
    def __init__(self, width, depth):
        super().__init__()
        self.words = nn.Embedding(VOCABULARY, width)
        self.positions = nn.Parameter(torch.zeros(LENGTH, width))
        layer = nn.TransformerEncoderLayer(width, width // 64, 4 * width, batch_first=True)
        self.layers = nn.TransformerEncoder(layer, depth, enable_nested_tensor=False)
        self.head = nn.Linear(width, VOCABULARY)

    def forward(self, tokens):
        return self.head(self.layers(self.words(tokens) + self.positions))


def train(teacher, student):
    optimizer = torch.optim.NAdam(student.parameters(), lr=5e-4)
    for _ in range(args.steps):
        tokens = torch.randint(VOCABULARY, (args.size, LENGTH), device="cuda")
        with torch.no_grad():
            targets = F.softmax(teacher(tokens).float() / TEMPERATURE, dim=-1)
        logits = student(tokens)
        soft = F.kl_div(F.log_softmax(logits / TEMPERATURE, dim=-1), targets, reduction="batchmean")
        hard = F.cross_entropy(logits.flatten(0, 1), tokens.flatten())
        optimizer.zero_grad()
        (TEMPERATURE**2 * soft + hard).backward()
        optimizer.step()


with torch.device("cuda"):
    teacher = Encoder(1536, 12).bfloat16().eval().requires_grad_(False)
    student = Encoder(512, 4)
train(teacher, student)

print(json.dumps({"peak": torch.cuda.max_memory_allocated()}))
