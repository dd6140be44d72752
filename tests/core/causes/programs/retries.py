"""Jobs that catch an OOM and try again, while a variable of theirs outlives the first attempt."""

import functools

import torch
import torch.nn.functional as F
from models import mlp, rows, sgd, update
from rerun import lowered, next_step, taken
from torch import nn


def retry_with_fewer_rows(in_handler=False):
    """The first attempt fails after the body has run, so `hidden` keeps that whole graph."""
    body, head = mlp(1024, 12), nn.Linear(1024, 8192, device="cuda")
    optimizer = sgd(body)

    def classify(hidden):
        labels = torch.zeros(len(hidden), dtype=torch.long, device="cuda")
        update(optimizer, F.cross_entropy(head(hidden), labels))

    try:
        hidden = body(rows(120_000, 1024))  # mark: first-attempt
        return classify(hidden)
    except torch.OutOfMemoryError:
        if in_handler and not taken("release"):
            next_step()
            return classify(body(rows(40_000, 1024)))
    if taken("release"):
        hidden = None
    next_step()
    classify(body(rows(40_000, 1024)))


def decode_in_parts(functional=False):
    """Every attempt needs the encoder's graph."""
    encoder, decoder = mlp(1024, 12), nn.Linear(1024, 8192, device="cuda")
    if functional:
        decoder = functools.partial(F.linear, weight=decoder.weight)
    batch = rows(lowered(120_000, "shorter-inputs"), 1024)
    features = encoder(batch)  # mark: shared-features
    for parts in (1, 2):
        try:
            return update(sgd(encoder), sum(decoder(x).exp().sum() for x in features.chunk(parts)))
        except torch.OutOfMemoryError:
            if parts == 2:
                raise
