"""torchrun for a child of the fork server. Its ranks are forked too, and so import nothing."""

import os
import sys

import torch
from torch.distributed import run

if __name__ == "__main__":
    # torchrun asks whether there is a GPU. Asking CUDA would leave it unusable in the ranks.
    os.environ["PYTORCH_NVML_BASED_CUDA_CHECK"] = "1"
    # PyTorch rebuilds its thread pool after a fork, and aborts if autograd's threads race to do it.
    os.register_at_fork(after_in_child=lambda: torch.set_num_threads(1))
    run.main(["--start-method", "fork", "--run-path", *sys.argv[1:]])
