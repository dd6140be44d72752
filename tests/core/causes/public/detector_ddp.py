"""Pretrained weights were saved from GPU 0, so every rank that loads them takes room on GPU 0."""

import os
import sys
import tempfile

import torch
import torch.distributed as dist
import torch.multiprocessing as mp
from torch import nn

RANKS = 4


def backbone():
    layers, width = [nn.Conv2d(3, 64, 7, 2, 3)], 64
    for wider in (128, 256, 512, 1024):
        for stride in (2, 1, 1):
            layers += [nn.Conv2d(width, wider, 3, stride, 1), nn.GroupNorm(32, wider), nn.ReLU()]
            width = wider
    return nn.Sequential(*layers)


def load_pretrained(module, path):
    weights = torch.load(path, map_location="cpu" if "--fixed" in sys.argv else None, mmap=True)
    module.load_state_dict(weights)


def worker(rank, folder):
    os.environ.update(RANK=str(rank), LOCAL_RANK=str(rank), WORLD_SIZE=str(RANKS))
    torch.cuda.set_device(rank)
    store = dist.FileStore(f"{folder}/store", RANKS)
    dist.init_process_group("nccl", store=store, rank=rank, world_size=RANKS)
    with torch.device("cuda"):
        model = nn.Sequential(backbone(), nn.Conv2d(1024, 85, 1))
    if rank == 0:
        with torch.serialization.skip_data():
            torch.save(model[0].state_dict(), f"{folder}/backbone.pt")
        store.set("downloaded", "yes")
    store.wait(["downloaded"])
    load_pretrained(model[0], f"{folder}/backbone.pt")
    meet(store, rank, "loaded")

    optimizer = torch.optim.SGD(model.parameters(), lr=0.02, momentum=0.9)
    warmup = torch.optim.lr_scheduler.LinearLR(optimizer, 0.1, total_iters=500)
    for _ in range(3):
        images = torch.empty(8, 3, 800, 1344).cuda()
        loss = model(images).sigmoid().mean()
        optimizer.zero_grad()
        loss.backward()
        for weight in model.parameters():
            dist.all_reduce(weight.grad, dist.ReduceOp.AVG)
        optimizer.step()
        warmup.step()
    meet(store, rank, "trained")
    dist.destroy_process_group()


def meet(store, rank, name):
    store.set(f"{name}{rank}", "yes")
    store.wait([f"{name}{other}" for other in range(RANKS)])


def main():
    torch.optim.SGD([torch.zeros(1)])  # does the optimizer's lazy imports once for all ranks
    with tempfile.TemporaryDirectory() as folder:
        mp.start_processes(worker, (folder,), RANKS, start_method="fork")


if __name__ == "__main__":
    main()
