"""LoRA adapters in float32 on the attention of a frozen Qwen2 in bfloat16."""

import argparse
import json

import torch
from torch import nn
from transformers import AutoModelForCausalLM, Qwen2Config

parser = argparse.ArgumentParser()
parser.add_argument("--size", type=int, required=True, help="the batch size")
parser.add_argument("--steps", type=int, default=12)
args = parser.parse_args()


class Adapted(nn.Module):
    def __init__(self, base, rank=16, alpha=32):
        super().__init__()
        self.base, self.scale = base, alpha / rank
        self.dropout = nn.Dropout(0.05)
        self.down = nn.Linear(base.in_features, rank, bias=False, device="cuda")
        self.up = nn.Linear(rank, base.out_features, bias=False, device="cuda")
        nn.init.zeros_(self.up.weight)

    def forward(self, x):
        change = self.up(self.down(self.dropout(x.float()))) * self.scale
        return self.base(x) + change.to(x.dtype)


config = Qwen2Config(
    vocab_size=151936,
    hidden_size=1536,
    intermediate_size=8960,
    num_hidden_layers=6,
    num_attention_heads=12,
    num_key_value_heads=2,
    tie_word_embeddings=True,
)
with torch.device("cuda"):
    model = AutoModelForCausalLM.from_config(config, dtype=torch.bfloat16)
model.requires_grad_(False)
for layer in model.model.layers:
    layer.self_attn.q_proj = Adapted(layer.self_attn.q_proj)
    layer.self_attn.v_proj = Adapted(layer.self_attn.v_proj)
model.train()

adapters = [parameter for parameter in model.parameters() if parameter.requires_grad]
optimizer = torch.optim.AdamW(adapters, lr=2e-4)
for _ in range(args.steps):
    tokens = torch.randint(config.vocab_size, (args.size, 256)).cuda()
    outputs = model(input_ids=tokens, labels=tokens)
    outputs.loss.backward()
    nn.utils.clip_grad_norm_(adapters, 1.0)
    optimizer.step()
    optimizer.zero_grad()

print(json.dumps({"peak": torch.cuda.max_memory_allocated()}))
