"""GPT-2 with eager attention, whose memory grows with the square of the length."""

import argparse
import json

import torch
from transformers import AutoModelForCausalLM, GPT2Config

parser = argparse.ArgumentParser()
parser.add_argument("--size", type=int, required=True, help="the tokens in a sequence")
parser.add_argument("--steps", type=int, default=12)
args = parser.parse_args()

config = GPT2Config(n_layer=4, n_positions=16384, use_cache=False)
with torch.device("cuda"):
    model = AutoModelForCausalLM.from_config(config, attn_implementation="eager")
model.train()
optimizer = torch.optim.AdamW(model.parameters(), lr=6e-4, betas=(0.9, 0.95))

for _ in range(args.steps):
    tokens = torch.randint(config.vocab_size, (2, args.size)).cuda()
    loss = model(tokens, attention_mask=torch.ones_like(tokens), labels=tokens).loss
    loss.backward()
    optimizer.step()
    optimizer.zero_grad()

print(json.dumps({"peak": torch.cuda.max_memory_allocated()}))
