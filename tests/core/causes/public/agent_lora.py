"""Without gradient checkpointing, the activations of 36 layers at 13,000 tokens do not fit."""

import sys

import torch
from torch import nn
from transformers import AutoModelForCausalLM, Qwen3Config

CONFIG = Qwen3Config(
    hidden_size=2560,
    intermediate_size=9728,
    num_hidden_layers=36,
    num_key_value_heads=8,
    tie_word_embeddings=True,
    use_cache=False,
)


class LowRank(nn.Module):
    def __init__(self, base):
        super().__init__()
        self.base = base
        self.down = nn.Linear(base.in_features, 16, bias=False, device="cuda")
        self.up = nn.Linear(16, base.out_features, bias=False, device="cuda")

    def forward(self, hidden):
        return self.base(hidden) + self.up(self.down(hidden.float())).to(hidden.dtype)


def create_adapter(model):
    model.requires_grad_(False)
    for layer in model.model.layers:
        for name in ("q_proj", "k_proj", "v_proj", "o_proj"):
            setattr(layer.self_attn, name, LowRank(getattr(layer.self_attn, name)))
    if "--fixed" in sys.argv:
        model.gradient_checkpointing_enable({"use_reentrant": False})
    return torch.optim.AdamW([p for p in model.parameters() if p.requires_grad], lr=1e-4)


def forward_backward(model, length, reward):
    tokens = torch.randint(CONFIG.vocab_size, (1, length)).cuda()
    (reward * model(tokens, labels=tokens).loss).backward()


def main():
    with torch.device("cuda"):
        model = AutoModelForCausalLM.from_config(CONFIG, dtype=torch.bfloat16)
    optimizer = create_adapter(model)
    with torch.no_grad():
        model.eval()(torch.randint(CONFIG.vocab_size, (1, 32)).cuda())
    model.train()
    for length, reward in ((12_840, 1.0), (13_020, -1.0)):
        forward_backward(model, length, reward)
    optimizer.step()


if __name__ == "__main__":
    main()
