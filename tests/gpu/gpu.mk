include tests/torch/torch.mk
