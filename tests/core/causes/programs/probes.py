"""Jobs that look inside a model while it trains."""

from models import mlp, rows, sgd, update
from rerun import kept


def watch_one_layer():
    """Every layer allocates at the same stack, and only one layer's results are kept."""
    model, seen = mlp(1024, 24), []
    optimizer = sgd(model)
    model[1].register_forward_hook(lambda _, __, output: seen.append(kept(output.detach())))
    for _ in range(30):
        update(optimizer, model(rows(50_000, 1024)).mean())  # mark: watched-forward
