"""Batches of prompts, each completed with the same number of tokens from a KV cache."""

import argparse
import json

import torch
from transformers import LlamaConfig, LlamaForCausalLM

parser = argparse.ArgumentParser()
parser.add_argument("--size", type=int, required=True, help="the batch size")
parser.add_argument("--steps", type=int, default=12)
args = parser.parse_args()

PROMPT_TOKENS, NEW_TOKENS = 1024, 8


class Writer(LlamaForCausalLM):
    def _has_unfinished_sequences(self, *_, **__):
        """The simulated device computes no tokens, so only their number can end the loop."""
        self.tokens_left -= 1
        return self.tokens_left >= 0


config = LlamaConfig(
    vocab_size=32000,
    hidden_size=4096,
    intermediate_size=11008,
    num_hidden_layers=6,
    num_attention_heads=32,
    eos_token_id=None,
)
with torch.device("cuda"):
    model = Writer._from_config(config, dtype=torch.float16).eval()
# No prompt is padded. On a GPU transformers reads that from the mask, and drops it.
model.register_forward_pre_hook(
    lambda _, inputs, named: (inputs, named | {"attention_mask": None}), with_kwargs=True
)

answers = []
for _ in range(args.steps):
    prompts = torch.randint(3, config.vocab_size, (args.size, PROMPT_TOKENS)).cuda()
    model.tokens_left = NEW_TOKENS
    output = model.generate(prompts, max_new_tokens=NEW_TOKENS, do_sample=False)
    answers += output[:, PROMPT_TOKENS:].tolist()

print(json.dumps({"peak": torch.cuda.max_memory_allocated()}))
