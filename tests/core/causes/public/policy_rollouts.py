"""Scoring the chosen tokens takes a log-softmax over the whole vocabulary for the whole batch."""

import sys

import torch
from transformers import AutoModelForCausalLM, Qwen2Config

CONFIG = Qwen2Config(
    hidden_size=896,
    intermediate_size=4864,
    num_hidden_layers=12,
    num_attention_heads=14,
    num_key_value_heads=2,
    tie_word_embeddings=True,
    use_cache=False,
)


def token_log_probabilities(model, tokens):
    logits = model(tokens[:, :-1]).logits.float()
    chosen = tokens[:, 1:, None]
    if "--fixed" in sys.argv:
        totals = torch.stack([row.logsumexp(-1) for row in logits])
        return logits.gather(-1, chosen).squeeze(-1) - totals
    return logits.log_softmax(-1).gather(-1, chosen).squeeze(-1)


@torch.no_grad()
def make_experience(actor, reference):
    tokens = torch.randint(CONFIG.vocab_size, (16, 1025)).cuda()
    old = token_log_probabilities(actor, tokens)
    advantage = torch.randn(16, 1).cuda() - 0.05 * (
        old - token_log_probabilities(reference, tokens)
    )
    return tokens, old, advantage


def main():
    with torch.device("cuda"):
        actor = AutoModelForCausalLM.from_config(CONFIG, dtype=torch.bfloat16)
        reference = AutoModelForCausalLM.from_config(CONFIG, dtype=torch.bfloat16).eval()
    optimizer = torch.optim.AdamW(actor.parameters(), lr=1e-6)
    for _ in range(2):
        experience = make_experience(actor, reference)
        for tokens, old, advantage in zip(*(part.split(2) for part in experience), strict=True):
            ratio = (token_log_probabilities(actor, tokens) - old).exp()
            loss = -torch.min(ratio * advantage, ratio.clamp(0.8, 1.2) * advantage).mean()
            loss.backward()
        optimizer.step()
        optimizer.zero_grad()


if __name__ == "__main__":
    main()
