"""A ViT under autocast, with mixup and a moving average of its weights."""

import argparse
import json

import torch
import torch.nn.functional as F
from torch.optim.swa_utils import AveragedModel, get_ema_multi_avg_fn
from transformers import ViTConfig, ViTForImageClassification

parser = argparse.ArgumentParser()
parser.add_argument("--size", type=int, required=True, help="the batch size")
parser.add_argument("--steps", type=int, default=12)
args = parser.parse_args()

config = ViTConfig(image_size=384, num_hidden_layers=6, num_labels=1000)
with torch.device("cuda"):
    model = ViTForImageClassification(config)
average = AveragedModel(model, multi_avg_fn=get_ema_multi_avg_fn(0.999))
optimizer = torch.optim.Adam(model.parameters(), lr=1e-3, fused=True)


def batches():
    pixels = torch.zeros(args.size, 3, 384, 384, dtype=torch.uint8)
    for _ in range(args.steps):
        yield pixels, torch.randint(1000, (args.size,))


def train_step(pixels, labels):
    images = pixels.cuda(non_blocking=True).float().div_(255)
    targets = F.one_hot(labels, 1000).float().cuda(non_blocking=True)
    images = 0.8 * images + 0.2 * images.roll(1, 0)
    targets = 0.8 * targets + 0.2 * targets.roll(1, 0)
    with torch.autocast("cuda", torch.bfloat16):
        loss = F.cross_entropy(model(images).logits, targets, label_smoothing=0.1)
    loss.backward()
    optimizer.step()
    optimizer.zero_grad(set_to_none=False)
    average.update_parameters(model)
    return loss.item()


losses = [train_step(*batch) for batch in batches()]

print(json.dumps({"peak": torch.cuda.max_memory_allocated()}))
