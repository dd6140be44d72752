"""BERT as a classifier of sentences, in float32, in a loop written with Accelerate."""

import argparse
import json

import torch
from accelerate import Accelerator
from torch.utils.data import DataLoader, TensorDataset
from transformers import BertConfig, BertForSequenceClassification, get_linear_schedule_with_warmup

parser = argparse.ArgumentParser()
parser.add_argument("--size", type=int, required=True, help="the batch size")
parser.add_argument("--steps", type=int, default=12)
args = parser.parse_args()

accelerator = Accelerator()
config = BertConfig(num_hidden_layers=6, num_labels=3)
with accelerator.device:
    model = BertForSequenceClassification(config)

rows = args.size * args.steps
tokens = torch.randint(config.vocab_size, (rows, 384))
dataset = TensorDataset(tokens, torch.zeros_like(tokens), torch.randint(3, (rows,)))
loader = DataLoader(dataset, batch_size=args.size, shuffle=True)

groups = [
    {"params": [p for p in model.parameters() if p.ndim > 1], "weight_decay": 0.01},
    {"params": [p for p in model.parameters() if p.ndim == 1], "weight_decay": 0.0},
]
optimizer = torch.optim.AdamW(groups, lr=2e-5)
schedule = get_linear_schedule_with_warmup(optimizer, 2, args.steps)
model, optimizer, loader, schedule = accelerator.prepare(model, optimizer, loader, schedule)

model.train()
total = 0
for tokens, segments, labels in loader:
    loss = model(input_ids=tokens, token_type_ids=segments, labels=labels).loss
    total += loss.detach()
    accelerator.backward(loss)
    optimizer.step()
    schedule.step()
    optimizer.zero_grad()

print(json.dumps({"peak": torch.cuda.max_memory_allocated()}))
