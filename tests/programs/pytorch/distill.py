"""Distil a 7B Qwen2 teacher into a 1.5B student.

accelerate launch --multi_gpu --num_processes 2 distill.py
"""

import argparse

import torch
import torch.nn.functional as F
from accelerate import Accelerator
from torch.utils.data import DataLoader, TensorDataset
from transformers import AutoModelForCausalLM, Qwen2Config

VOCABULARY = 151_936

TEACHER = Qwen2Config(
    vocab_size=VOCABULARY,
    hidden_size=3584,
    intermediate_size=18_944,
    num_hidden_layers=28,
    num_attention_heads=28,
    num_key_value_heads=4,
    use_cache=False,
)
STUDENT = Qwen2Config(
    vocab_size=VOCABULARY,
    hidden_size=1536,
    intermediate_size=8960,
    num_hidden_layers=28,
    num_attention_heads=12,
    num_key_value_heads=2,
    tie_word_embeddings=True,
    use_cache=False,
)


def build_model(config, device):
    with device:
        return AutoModelForCausalLM.from_config(config, dtype=torch.bfloat16)


def distillation_loss(student_logits, teacher_logits, temperature):
    student = student_logits.float()
    teacher = teacher_logits.float()
    student_scaled = student / temperature
    teacher_scaled = teacher / temperature
    targets = F.softmax(teacher_scaled, dim=-1)
    predictions = F.log_softmax(student_scaled, dim=-1)
    divergence = F.kl_div(predictions, targets, reduction="batchmean")
    return divergence * temperature**2


def parse_arguments():
    parser = argparse.ArgumentParser(description="Distil a 7B teacher into a 1.5B student.")
    parser.add_argument("--batch-size", type=int, default=4)
    parser.add_argument("--sequence-length", type=int, default=2048)
    parser.add_argument("--steps", type=int, default=3)
    parser.add_argument("--temperature", type=float, default=2.0)
    return parser.parse_args()


def main():
    args = parse_arguments()
    accelerator = Accelerator()

    teacher = build_model(TEACHER, accelerator.device).eval().requires_grad_(False)
    student = build_model(STUDENT, accelerator.device)
    optimizer = torch.optim.AdamW(student.parameters(), lr=1e-5)

    examples = args.steps * args.batch_size * accelerator.num_processes
    tokens = torch.randint(VOCABULARY, (examples, args.sequence_length))
    loader = DataLoader(TensorDataset(tokens), batch_size=args.batch_size)
    student, optimizer, loader = accelerator.prepare(student, optimizer, loader)

    for step, (input_ids,) in enumerate(loader):
        with torch.no_grad():
            teacher_logits = teacher(input_ids).logits
        student_logits = student(input_ids).logits
        loss = distillation_loss(student_logits, teacher_logits, args.temperature)
        accelerator.backward(loss)
        optimizer.step()
        optimizer.zero_grad()
        accelerator.print(f"step {step}: loss {loss.item():.4f}")

    accelerator.end_training()


if __name__ == "__main__":
    main()
