"""With compute_metrics set, Trainer keeps the logits of the whole validation set on the GPU."""

import sys
import tempfile

import torch
from transformers import BertConfig, BertForMaskedLM, Trainer, TrainingArguments


def corpus(size):
    rows = torch.randint(30_522, (size, 512))
    return [{"input_ids": row, "labels": row} for row in rows]


def accuracy(prediction):
    guesses = prediction.predictions
    if guesses.ndim == 3:
        guesses = guesses.argmax(-1)
    return {"accuracy": float((guesses == prediction.label_ids).mean())}


def best_tokens(logits, labels):
    return logits.argmax(-1)


def main():
    fixed = "--fixed" in sys.argv
    with torch.device("cuda"):
        model = BertForMaskedLM(BertConfig(num_hidden_layers=4))
    with tempfile.TemporaryDirectory() as folder:
        arguments = TrainingArguments(
            folder,
            max_steps=8,
            warmup_steps=2,
            per_device_train_batch_size=8,
            per_device_eval_batch_size=8,
            eval_strategy="steps",
            eval_steps=6,
            save_strategy="no",
            fp16=True,
            report_to=[],
            disable_tqdm=True,
        )
        trainer = Trainer(
            model,
            arguments,
            train_dataset=corpus(64),
            eval_dataset=corpus(240),
            compute_metrics=accuracy,
            preprocess_logits_for_metrics=best_tokens if fixed else None,
        )
        trainer.train()


if __name__ == "__main__":
    main()
