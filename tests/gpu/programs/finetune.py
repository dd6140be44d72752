"""A stock Trainer fine-tune, whose batches grow until one does not fit.

It saves a checkpoint with the shapes of SmolLM2-135M first, since the machine may be offline.
"""

import argparse
import json

import torch
from transformers import AutoModelForCausalLM, LlamaConfig, Trainer, TrainingArguments

parser = argparse.ArgumentParser()
parser.add_argument("--layers", type=int, default=30)
parser.add_argument("--compile", action="store_true")
given = parser.parse_args()

config = LlamaConfig(
    vocab_size=49152,
    hidden_size=576,
    intermediate_size=1536,
    num_hidden_layers=given.layers,
    num_attention_heads=9,
    num_key_value_heads=3,
    max_position_embeddings=8192,
    tie_word_embeddings=True,
)
AutoModelForCausalLM.from_config(config, dtype=torch.bfloat16).save_pretrained("cache/checkpoint")

model = AutoModelForCausalLM.from_pretrained("cache/checkpoint", device_map="cuda")
weights = sum(parameter.nbytes for parameter in model.parameters())
print(json.dumps({"name": "loaded", "weights": weights}), flush=True)


class InOrder(torch.utils.data.IterableDataset):
    def __iter__(self):
        for length in (64, 64, 64, 64, 8192):
            for tokens in torch.randint(config.vocab_size, (8, length)):
                yield {"input_ids": tokens, "labels": tokens}


arguments = TrainingArguments(
    output_dir="cache/output",
    per_device_train_batch_size=8,
    max_steps=5,
    bf16=True,
    save_strategy="no",
    report_to="none",
    disable_tqdm=True,
    torch_compile=given.compile,
)
Trainer(model=model, args=arguments, train_dataset=InOrder()).train()
