"""Snapshots of stacks that are written by hand, as a trainer's would be."""

import re

from support.snapshot_output import entry, save, segment

PACKAGES = "/env/lib/python3.12/site-packages"

MAIN = "train.py:7 main"
CALL = ["torch/nn/modules/module.py:20 Module._call_impl"]
LINEAR = ["torch/nn/modules/linear.py:9 Linear.forward", *CALL]
MLP = ["timm/modeling_net.py:46 Mlp.forward", *CALL]
TRAIN = "transformers/trainer.py:5 Trainer.train"
ADAM = ["torch/optim/adam.py:3 Adam._init_group", "torch/optim/adam.py:8 Adam.step"]
FSDP = "torch/distributed/fsdp/fully_sharded.py"
UNDER = ", under train.py:7"


def frame(text):
    """From "file:line Class.function". A file with a folder, but no root, is installed."""
    file, line, name = re.split("[: ]", text)
    file = file if file[0] == "/" else f"{PACKAGES}/{file}" if "/" in file else f"/job/{file}"
    function = name.rpartition(".")[2]
    return {"filename": file, "name": function, "line": int(line), "cutrace_qualified": name}


def snapshot(folder, *stacks):
    """One block for each stack, of 2 MiB, 4 MiB and so on."""
    sizes = [2 * (i + 1) for i in range(len(stacks))]
    history = [
        entry("alloc", sum(sizes[:i]), sizes[i], frames=list(map(frame, stack)))
        for i, stack in enumerate(stacks)
    ]
    return save(folder / "s.pickle", [segment(*sizes)], history)
