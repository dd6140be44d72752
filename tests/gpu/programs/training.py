"""Ways to train that need real kernels."""

import torch
import torch.distributed as dist
from probe import point, run_named
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

STEPS = 8


def network():
    return nn.Sequential(nn.Linear(1024, 4096), nn.GELU(), nn.Linear(4096, 1024)).cuda()


def rows():
    return TensorDataset(torch.randn(256 * STEPS, 1024))


def train(model, **loading):
    optimizer = torch.optim.AdamW(model.parameters(), fused=True)
    for (batch,) in DataLoader(rows(), batch_size=256, **loading):
        with torch.autocast("cuda", torch.bfloat16):
            loss = model(batch.cuda(non_blocking=True)).float().square().mean()
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        point("step", result=loss.item())


def forked_workers():
    train(network(), num_workers=2, pin_memory=True)


def compiled():
    train(torch.compile(network()))


def graphed():
    train(torch.compile(network(), mode="reduce-overhead"))


def in_a_group(wrap):
    dist.init_process_group("nccl", store=dist.HashStore(), rank=0, world_size=1)
    train(wrap(network()))
    dist.destroy_process_group()


def replicated():
    in_a_group(nn.parallel.DistributedDataParallel)


def sharded():
    from torch.distributed.fsdp import fully_shard

    in_a_group(fully_shard)


def lightning():
    from lightning import LightningModule, Trainer

    class Module(LightningModule):
        def __init__(self):
            super().__init__()
            self.model = network()

        def training_step(self, batch):
            loss = self.model(batch[0]).square().mean()
            point("step", result=loss.item())
            return loss

        def configure_optimizers(self):
            return torch.optim.AdamW(self.parameters())

    Trainer(max_epochs=1, barebones=True).fit(Module(), DataLoader(rows(), batch_size=256))


if __name__ == "__main__":
    run_named(globals())
