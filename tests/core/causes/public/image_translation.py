"""An earlier run that was suspended, not ended, still holds most of the card."""

import subprocess
import sys

import torch
from torch import nn

EARLIER_RUN = """
import ctypes, sys
cuda, context, block = ctypes.CDLL("libcuda.so.1"), ctypes.c_void_p(), ctypes.c_uint64()
assert cuda.cuInit(0) == 0
assert cuda.cuDevicePrimaryCtxRetain(ctypes.byref(context), 0) == 0
assert cuda.cuCtxSetCurrent(context) == 0
assert cuda.cuMemAlloc_v2(ctypes.byref(block), ctypes.c_size_t(7400 << 20)) == 0
print("ready", flush=True)
sys.stdin.read()
"""


def unit(inputs, outputs, stride=1):
    return [nn.Conv2d(inputs, outputs, 3, stride, 1), nn.GroupNorm(outputs, outputs), nn.ReLU()]


def generator():
    layers = unit(3, 64) + unit(64, 128, 2) + unit(128, 256, 2)
    for _ in range(12):
        layers += unit(256, 256)
    for width in (256, 128):
        layers += [nn.Upsample(scale_factor=2), *unit(width, width // 2)]
    return nn.Sequential(*layers, nn.Conv2d(64, 3, 7, padding=3), nn.Tanh())


def train():
    with torch.device("cuda"):
        there, back = generator(), generator()
        critic = nn.Sequential(*unit(3, 64, 2), *unit(64, 256, 2), nn.Conv2d(256, 1, 4))
    painters = torch.optim.Adam([*there.parameters(), *back.parameters()], 2e-4, (0.5, 0.999))
    judge = torch.optim.Adam(critic.parameters(), 2e-4, (0.5, 0.999))
    for _ in range(3):
        horses, zebras = torch.empty(2, 4, 3, 256, 256).cuda()
        fake = there(horses)
        loss = (critic(fake) - 1).square().mean() + 10 * (back(fake) - horses).abs().mean()
        loss = loss + 10 * (there(back(zebras)) - zebras).abs().mean()
        painters.zero_grad()
        loss.backward()
        painters.step()
        judge.zero_grad()
        (critic(fake.detach()).square().mean() + (critic(zebras) - 1).square().mean()).backward()
        judge.step()


def main():
    # Another job, so the recorder is not in it.
    command = ["env", "-u", "LD_PRELOAD", sys.executable, "-c", EARLIER_RUN]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as earlier:
        assert earlier.stdout.readline() == b"ready\n"
        if "--fixed" in sys.argv:
            earlier.kill()
            earlier.wait()
        train()


if __name__ == "__main__":
    main()
