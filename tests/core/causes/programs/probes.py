"""Jobs that look inside a model while it trains."""

from models import mlp, rows, sgd, update
from rerun import kept


def watch_one_layer():
    """Every layer allocates at the same stack, and only one layer's results are kept."""
    model, seen = mlp(1024, 24), []
    optimizer = sgd(model)

    def forward(hidden):
        for index, layer in enumerate(model):
            hidden = layer(hidden)  # mark: watched-forward
            if index == 1:
                seen.append(kept(hidden.detach()))
        return hidden

    for _ in range(30):
        update(optimizer, forward(rows(50_000, 1024)).mean())
