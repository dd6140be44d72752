"""Imports PyTorch once, and runs each script that it is asked to in a forked child.

It reads a JSON line for each, and answers with the exit status. CUDA has not started by the fork,
so each child has a GPU and a trace of its own, and it ends as a script does. Its arguments
name more modules to import first.
"""

import gc
import importlib
import json
import os
import runpy
import signal
import sys

import torch
import torch._dynamo  # optimizers import it on first use

for module in sys.argv[1:]:
    importlib.import_module(module)

# Collections in a child then neither walk nor copy the imported modules.
gc.freeze()


def next_task():
    """Returns only in a child."""
    for line in sys.stdin:
        if not (child := os.fork()):
            return json.loads(line)
        print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), flush=True)
    os._exit(0)


task = next_task()
signal.alarm(task["timeout"])
os.chdir(task["folder"])
os.environ.update(task["environment"])
os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
for number, name in enumerate(("out.log", "err.log"), 1):
    os.dup2(os.open(name, os.O_WRONLY | os.O_CREAT), number)
# PyTorch rebuilds its thread pool after a fork, and aborts if autograd's threads race to do it.
torch.set_num_threads(1)
sys.argv = task["argv"]
runpy.run_path(sys.argv[0], run_name="__main__")
