"""T5 with gradient checkpointing, under autocast, with Adafactor."""

import argparse
import json

import torch
from transformers import T5Config, T5ForConditionalGeneration
from transformers.optimization import Adafactor

parser = argparse.ArgumentParser()
parser.add_argument("--size", type=int, required=True, help="the batch size")
parser.add_argument("--steps", type=int, default=12)
args = parser.parse_args()

config = T5Config(
    d_model=1024,
    d_ff=2816,
    num_heads=16,
    num_layers=3,
    feed_forward_proj="gated-gelu",
    decoder_start_token_id=0,
    use_cache=False,
)
with torch.device("cuda"):
    model = T5ForConditionalGeneration(config)
model.gradient_checkpointing_enable(gradient_checkpointing_kwargs={"use_reentrant": False})
model.train()
optimizer = Adafactor(model.parameters(), lr=1e-3, relative_step=False, scale_parameter=False)

for _ in range(args.steps):
    batch = {
        "input_ids": torch.randint(config.vocab_size, (args.size, 768)),
        "labels": torch.randint(config.vocab_size, (args.size, 128)),
    }
    batch = {name: tensor.cuda() for name, tensor in batch.items()}
    with torch.autocast("cuda", torch.bfloat16):
        loss = model(**batch).loss
    loss.backward()
    optimizer.step()
    model.zero_grad()

print(json.dumps({"peak": torch.cuda.max_memory_allocated()}))
