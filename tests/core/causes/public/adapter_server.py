"""A server limits itself to half of the card, and a large adapter then fails with half free."""

import os
import sys

import torch
from transformers import AutoModelForCausalLM, MistralConfig


def initialize():
    torch.cuda.set_device(0)
    if "--fixed" not in sys.argv:
        torch.cuda.set_per_process_memory_fraction(float(os.getenv("MEMORY_FRACTION", "0.5")))


def reserve_kv_cache(config, tokens):
    shape = (2, tokens, config.num_key_value_heads, config.head_dim)
    layers = range(config.num_hidden_layers)
    return [torch.empty(shape, dtype=torch.float16, device="cuda") for _ in layers]


def load_adapter(model, rank):
    adapter = {}
    for name, module in model.model.named_modules():
        if isinstance(module, torch.nn.Linear):
            shapes = (rank, module.in_features), (module.out_features, rank)
            adapter[name] = [torch.empty(s, dtype=torch.float16).cuda() for s in shapes]
    return adapter


@torch.inference_mode()
def prefill(model, length):
    return model(torch.randint(32_000, (1, length)).cuda(), logits_to_keep=1).logits.argmax().item()


def main():
    initialize()
    with torch.device("cuda"):
        model = AutoModelForCausalLM.from_config(MistralConfig(), dtype=torch.float16).eval()
    prefill(model, 2048)
    cache = reserve_kv_cache(model.config, 76_000)
    adapters = {}
    for name, rank, length in (("sql", 8, 300), ("chat", 16, 700), ("german", 256, 120)):
        adapters[name] = load_adapter(model, rank)
        prefill(model, length)
    print(len(cache), "layers cached;", len(adapters), "adapters")


if __name__ == "__main__":
    main()
