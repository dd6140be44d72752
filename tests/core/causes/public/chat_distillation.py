"""A helper switches truncation off, so one very long conversation reaches the model whole."""

import contextlib
import random
import sys

import torch
from transformers import AutoModelForCausalLM, Qwen2Config, get_cosine_schedule_with_warmup


class Template:
    max_length = 1024

    def encode(self, lengths):
        longest = min(max(lengths), self.max_length or sys.maxsize)
        return torch.randint(151_936, (len(lengths), longest))

    @contextlib.contextmanager
    def for_training(self, max_length=None):
        before = self.max_length
        if max_length is not None or "--fixed" not in sys.argv:
            self.max_length = max_length
        yield self
        self.max_length = before


def build(width, layers):
    config = Qwen2Config(
        hidden_size=width,
        intermediate_size=width * 5,
        num_hidden_layers=layers,
        num_attention_heads=width // 64,
        num_key_value_heads=2,
        tie_word_embeddings=True,
        use_cache=False,
    )
    with torch.device("cuda"):
        return AutoModelForCausalLM.from_config(config, dtype=torch.bfloat16)


def compute_loss(student, teacher, tokens):
    with torch.no_grad():
        wanted = teacher(tokens).logits.softmax(-1)
    predicted = student(tokens).logits.log_softmax(-1)
    return -(wanted * predicted).sum(-1).mean()


def main():
    chance = random.Random(4)
    lengths = [int(chance.lognormvariate(6.1, 0.4)) for _ in range(56)]
    lengths[45] = 9731
    student, teacher, template = build(896, 6), build(1536, 6).eval(), Template()
    optimizer = torch.optim.AdamW(student.parameters(), lr=1e-5)
    schedule = get_cosine_schedule_with_warmup(optimizer, 2, 7)
    for step in range(len(lengths) // 2):
        with template.for_training():
            tokens = template.encode(lengths[2 * step : 2 * step + 2]).cuda()
        (compute_loss(student, teacher, tokens) / 4).backward()
        if step % 4 == 3:
            torch.nn.utils.clip_grad_norm_(student.parameters(), 1.0)
            optimizer.step()
            schedule.step()
            optimizer.zero_grad()


if __name__ == "__main__":
    main()
