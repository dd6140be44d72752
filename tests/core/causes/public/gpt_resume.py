"""A resumed run keeps the checkpoint that it mapped to the GPU, so the first step has no room."""

import sys
import tempfile

import torch
from transformers import GPT2Config, GPT2LMHeadModel

ACCUMULATION = 2


def build():
    with torch.device("cuda"):
        model = GPT2LMHeadModel(GPT2Config(n_layer=6, use_cache=False))
    return model, torch.optim.AdamW(model.parameters(), lr=6e-4, fused=True)


def train(model, optimizer, first, last):
    for step in range(first, last):
        for group in optimizer.param_groups:
            group["lr"] = 6e-4 * min(1, (step + 1) / 10)
        for _ in range(ACCUMULATION):
            tokens = torch.randint(50_257, (1, 512)).cuda()
            with torch.autocast("cuda", torch.bfloat16):
                loss = model(tokens, labels=tokens).loss / ACCUMULATION
            loss.backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
        optimizer.zero_grad()


def write_earlier_checkpoint(path):
    """The file of an earlier run. It is made on the host, and its tensors are holes."""
    with torch.device("meta"):
        model = GPT2LMHeadModel(GPT2Config(n_layer=6))
    model.to_empty(device="cpu").tie_weights()
    optimizer = torch.optim.AdamW(model.parameters(), lr=6e-4, fused=True)
    for weight in model.parameters():
        moments = {name: torch.empty_like(weight) for name in ("exp_avg", "exp_avg_sq")}
        optimizer.state[weight] = {"step": torch.tensor(0.0), **moments}
    state = {"model": model.state_dict(), "optimizer": optimizer.state_dict(), "step": 2000}
    with torch.serialization.skip_data():
        torch.save(state, path)


def main():
    with tempfile.TemporaryDirectory() as folder:
        write_earlier_checkpoint(f"{folder}/last.pt")
        checkpoint = torch.load(f"{folder}/last.pt", map_location="cuda", mmap=True)
    model, optimizer = build()
    model.load_state_dict(checkpoint["model"])
    optimizer.load_state_dict(checkpoint["optimizer"])
    first = checkpoint["step"]
    if "--fixed" in sys.argv:
        checkpoint = None
    train(model, optimizer, first, first + 4)


if __name__ == "__main__":
    main()
