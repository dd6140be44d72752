"""Healthy programs with known steps and no marks. Each gives PyTorch's own floor and peak of every
step, and the bytes of its weights, gradients and optimizer state."""

import json
import random

import torch
from models import LanguageModel, convnet, images, mlp, rows, text, token_loss


def size_of(tensors):
    return sum(tensor.nbytes for tensor in tensors if tensor is not None and tensor.is_cuda)


class Trainer:
    def __init__(self):
        self.model = LanguageModel(3)
        self.optimizer = torch.optim.AdamW(self.model.parameters())
        self.steps, self.gradients = [], 0

    def run(self, work, *arguments):
        """A step's tensors die with its function, so its floor is at one of its ends."""
        torch.cuda.reset_peak_memory_stats()
        before = torch.cuda.memory_allocated()
        work(*arguments)
        floor, peak = min(before, torch.cuda.memory_allocated()), torch.cuda.max_memory_allocated()
        self.steps.append({"kind": work.__name__, "floor": floor, "peak": peak})
        print(json.dumps(self.steps[-1]))

    def train(self, length, micro_batches=1):
        for _ in range(micro_batches):
            tokens = text(4, length)
            (token_loss(self.model(tokens), tokens) / micro_batches).backward()
        self.gradients = size_of(parameter.grad for parameter in self.model.parameters())
        self.optimizer.step()
        self.optimizer.zero_grad()

    @torch.no_grad()
    def infer(self, length):
        self.model(text(8, length)).argmax(-1).cpu()

    def summary(self):
        states = [value for state in self.optimizer.state.values() for value in state.values()]
        return {
            "steps": self.steps,
            "weights": size_of(self.model.parameters()),
            "gradients": self.gradients,
            "optimizer_state": size_of(states),
        }


def train(steps, micro_batches=1, shortest=1024, evaluate_every=None):
    trainer, lengths = Trainer(), random.Random(0)
    for step in range(1, steps + 1):
        trainer.run(trainer.train, lengths.randint(shortest, 1024), micro_batches)
        if evaluate_every and step % evaluate_every == 0:
            for _ in range(4):
                trainer.run(trainer.infer, 1024)
    return trainer.summary()


def predict(steps):
    trainer = Trainer()
    for _ in range(steps):
        trainer.run(trainer.infer, 1024)
    return trainer.summary()


@torch.no_grad()
def analyse():
    """No line runs twice."""
    encoder, projection = convnet(0), mlp(64, 1)
    features = encoder(images(16, 256)).flatten(2).transpose(1, 2)
    centred = projection(features) - features.mean(1, keepdim=True)
    covariance = centred.transpose(1, 2) @ centred
    scores = (rows(4096, 64) @ covariance).softmax(-1)
    scores.sum().item()
    weights = size_of([*encoder.parameters(), *projection.parameters()])
    return {"steps": [], "weights": weights, "gradients": 0, "optimizer_state": 0}
