"""Embeddings made with gradients on are written into one matrix, which keeps all their graphs."""

import random
import sys

import torch
from transformers import BertConfig, BertModel


class DocumentEmbedder:
    def __init__(self, fine_tune=True):
        self.fine_tune = fine_tune
        with torch.device("cuda"):
            self.model = BertModel(BertConfig()).eval()

    def embed(self, document):
        with torch.set_grad_enabled(self.fine_tune):
            tokens = torch.tensor([document["tokens"]]).cuda()
            document["vector"] = self.model(tokens).last_hidden_state[0, 0]


def main():
    chance = random.Random(1)
    documents = [{"tokens": [101] * chance.randint(150, 480)} for _ in range(60)]
    embedder = DocumentEmbedder(fine_tune="--fixed" not in sys.argv)
    vectors = torch.empty(20_000, 768).cuda()
    for row, document in enumerate(documents):
        embedder.embed(document)
        vectors[row] = document["vector"]
        del document["vector"]
    print(vectors.norm().item())


if __name__ == "__main__":
    main()
