"""A Llama under Trainer, in mixed precision, with gradient accumulation."""

import argparse
import json

import torch
from transformers import LlamaConfig, LlamaForCausalLM, Trainer, TrainingArguments

parser = argparse.ArgumentParser()
parser.add_argument("--size", type=int, required=True, help="the batch size")
parser.add_argument("--steps", type=int, default=12)
args = parser.parse_args()

config = LlamaConfig(
    vocab_size=32000,
    hidden_size=1024,
    intermediate_size=2816,
    num_hidden_layers=4,
    num_attention_heads=16,
    num_key_value_heads=4,
)
with torch.device("cuda"):
    model = LlamaForCausalLM(config)

torch.manual_seed(0)
documents = torch.randint(config.vocab_size, (args.size * args.steps * 2, 512))
arguments = TrainingArguments(
    output_dir="output",
    per_device_train_batch_size=args.size,
    gradient_accumulation_steps=2,
    max_steps=args.steps,
    bf16=True,
    logging_steps=4,
    save_strategy="no",
    report_to="none",
    disable_tqdm=True,
    # Otherwise transformers branches on values, which the simulated device does not compute.
    use_cache=True,
    logging_nan_inf_filter=False,
)
dataset = [{"input_ids": tokens, "labels": tokens} for tokens in documents]
Trainer(model=model, args=arguments, train_dataset=dataset).train()

print(json.dumps({"peak": torch.cuda.max_memory_allocated()}))
