"""Failed allocations on a GPU with 924 MiB free."""

import torch
from probe import MIB, point, take
from scene import here, run_named


def retry():
    take(500 * MIB)
    take(600 * MIB)
    point()


def overflow(size=700 * MIB):
    held = [take(300 * MIB), take(3 * MIB)]
    take(100 * MIB)
    try:
        held.append(here("failure", torch.empty)(size, dtype=torch.uint8, device="cuda"))
    finally:
        point("failed")


def retry_then_overflow():
    retry()
    torch.cuda.empty_cache()
    overflow()


def exceed_fraction():
    torch.cuda.set_per_process_memory_fraction(0.5)
    overflow(260 * MIB)


def take_one():
    here("failure", torch.empty)(5 * MIB, dtype=torch.uint8, device="cuda")


def overflow_uncached():
    here("failure", torch.empty)(2000 * MIB, dtype=torch.uint8, device="cuda")


def convolve():
    """Input and output take 200 MiB each. The first engine asks for 800, the second for 200."""
    torch.nn.Conv2d(16, 16, 1).cuda()(torch.randn(50, 16, 256, 256, device="cuda"))
    point()


run_named(globals())
