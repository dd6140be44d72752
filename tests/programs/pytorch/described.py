"""Trains under autocast, keeps each step's output, and runs out of memory. Prints what PyTorch says
of the tensors that it kept."""

import json

import torch


class AcmeBlock(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.sides = torch.nn.ModuleDict({"ann@acme": torch.nn.Linear(512, 512)})

    def forward(self, x):
        return next(iter(self.sides.values()))(x).relu()


class AcmeNet(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = torch.nn.Sequential(*(AcmeBlock() for _ in range(3)))
        self.acme_head = torch.nn.Linear(512, 1000)
        self.acme_outputs = []

    def forward(self, x):
        logits = self.acme_head(self.layers(x))
        self.acme_outputs.append(logits.detach())
        return logits


net = AcmeNet().cuda()
optimizer = torch.optim.Adam(net.parameters())
for step in range(4):
    with torch.autocast("cuda", torch.bfloat16):
        loss = net(torch.ones(96 + step, 512, device="cuda")).float().sum()
        if step == 3:
            break
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
try:
    torch.empty(1 << 18, 1 << 18, device="cuda")
except torch.cuda.OutOfMemoryError:
    kept = [[t.data_ptr(), str(t.dtype), list(t.shape)] for t in net.acme_outputs]
    print(json.dumps({"name": "end", "kept": kept}))
