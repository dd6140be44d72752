"""A server whose worker thread saves the model through `keeper`. It outlives a failed save."""

import json
import threading

import keeper
import torch


def load_model():
    return torch.nn.Sequential(*[keeper.Layer(4096) for _ in range(8)])


def handle_save(model, outcome):
    try:
        outcome["saved"] = keeper.save_model(model)
    except torch.OutOfMemoryError:
        outcome["saved"] = None


def main():
    model, outcome = load_model(), {}
    worker = threading.Thread(target=handle_save, args=(model, outcome))
    worker.start()
    worker.join()
    outcome["peak"] = torch.cuda.max_memory_allocated()
    outcome["peak_reserved"] = torch.cuda.max_memory_reserved()
    print(json.dumps(outcome))


main()
