"""The loader moves float32 weights to the GPU and only then converts them to bfloat16."""

import sys

import torch
from transformers import EsmConfig, EsmModel

CONFIG = EsmConfig(
    vocab_size=64,
    hidden_size=2560,
    intermediate_size=10_240,
    num_hidden_layers=80,
    num_attention_heads=40,
    pad_token_id=1,
)


def read_weights():
    """Untouched host memory stands in for the file's float32 tensors."""
    with torch.device("meta"):
        model = EsmModel(CONFIG, add_pooling_layer=False)
    return model.to_empty(device="cpu")


def load_pretrained(device, dtype):
    model = read_weights()
    if "--fixed" in sys.argv:
        # Converts one tensor at a time, without reading 25 GB on the host.
        return model._apply(lambda t: t.to(device).to(dtype if t.is_floating_point() else t.dtype))
    model = model.to(device)
    return model.to(dtype)


def main():
    model = load_pretrained("cuda", torch.bfloat16).eval()
    with torch.inference_mode():
        residues = torch.randint(4, 24, (2, 400)).cuda()
        print(model(residues).last_hidden_state.shape)


if __name__ == "__main__":
    main()
