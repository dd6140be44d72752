"""Blocks of known sizes, from known lines."""

import torch
from probe import MIB, point
from scene import here, run_named


def forward(weight, batch):
    return here("forward", torch.mm)(batch, weight)


def step():
    weight = here("weight", torch.ones)(3072, 1024, device="cuda", requires_grad=True)  # 12 MiB
    batch = torch.ones(3584, 3072, device="cuda")
    output = forward(weight, batch)  # 14 MiB
    here("backward", output.sum()).backward()
    point()


def gradient_modes():
    """Every argument of the autograd engine must reach it."""
    weight = torch.ones(MIB, device="cuda", requires_grad=True)
    other = torch.ones(MIB, device="cuda", requires_grad=True)
    loss = (weight * weight * other).sum()
    (gradient,) = torch.autograd.grad(loss, [weight], create_graph=True)
    assert gradient.requires_grad and gradient.shape == weight.shape and weight.grad is None
    loss.backward(inputs=[other], retain_graph=True)
    assert weight.grad is None and not other.grad.requires_grad
    loss.backward()
    assert weight.grad is not None
    try:
        loss.backward()
    except RuntimeError as error:
        assert "a second time" in str(error)
    else:
        raise AssertionError("the graph was kept")


run_named(globals())
