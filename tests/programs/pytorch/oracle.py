"""What PyTorch itself says of its tensors: a dispatch mode gives shapes and dtypes, forward hooks
give modules, and the model and the optimizer give uses. It keeps to Python 3.7 and PyTorch 1.13."""

import ctypes
import threading

import torch
from probe import point
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_flatten

DUMP = 4  # of cutrace.h
settings = {"dumps": False}


def storage_of(tensor):
    tensor = getattr(tensor, "_local_tensor", tensor)
    return tensor.untyped_storage() if hasattr(tensor, "untyped_storage") else tensor.storage()


def on_gpu(tree):
    return [t for t in tree_flatten(tree)[0] if isinstance(t, torch.Tensor) and t.is_cuda]


class Outputs(TorchDispatchMode):
    """Keeps every new tensor of every operator, so that all are alive at the next point."""

    def __init__(self, model):
        super().__init__()
        self.kept, self.facts, self.running = [], {}, threading.local()
        self.hooks = []
        for path, module in model.named_modules():
            name = {"module": path or None, "class": type(module).__name__}
            enter = module.register_forward_pre_hook(lambda *_, name=name: self.calls.append(name))
            module._forward_pre_hooks.move_to_end(enter.id, last=False)
            # Checkpointing ends a recomputation with an exception.
            always = {"always_call": True} if torch.__version__ >= "2.1" else {}
            self.hooks += [enter, module.register_forward_hook(self.leave, **always)]

    @property
    def calls(self):
        return vars(self.running).setdefault("calls", [])

    def leave(self, *_):
        self.calls.pop()

    def __torch_dispatch__(self, operator, types, arguments=(), options=None):
        known = {storage_of(t).data_ptr() for t in on_gpu((arguments, options))}
        result = operator(*arguments, **(options or {}))
        for tensor in on_gpu(result):
            address = storage_of(tensor).data_ptr()
            if address and address not in known:
                self.kept.append(storage_of(tensor))
                self.facts[address] = {
                    "operator": str(operator),
                    "shape": list(getattr(tensor, "_local_tensor", tensor).shape),
                    "dtype": str(tensor.dtype).rpartition(".")[2],
                    **(self.calls[-1] if self.calls else {"module": None, "class": None}),
                }
        return result

    def report(self):
        point("outputs", with_map=False, tensors=list(self.facts.items()))
        for hook in self.hooks:
            hook.remove()
        self.kept.clear()
        # Autograd's thread drops this mode after its pass, and aborts if Python is exiting by then.
        torch.ones(1, device="cuda", requires_grad=True).sum().backward()


def block_bytes(tensors):
    """What the allocator spends on these tensors' storages."""
    sizes = {}
    for segment in torch.cuda.memory_snapshot():
        address = segment["address"]
        for block in segment["blocks"]:
            sizes[address] = block["size"]
            address += block["size"]
    return sum(sizes[a] for a in {storage_of(t).data_ptr() for t in on_gpu(tensors)} if a)


def note_uses(name, model, optimizer, **others):
    """`others` are lists of tensors, by the finer kind that they are."""
    parameters = list(model.parameters())
    uses = {
        "weights": parameters + list(model.buffers()),
        "gradients": [parameter.grad for parameter in parameters],
        "optimizer_state": list(optimizer.state.values()) if optimizer else [],
        **others,
    }
    sizes = {use: block_bytes(tensors) for use, tensors in uses.items()}
    if settings["dumps"]:
        ctypes.PyDLL(None).cutrace_mark(DUMP, None)
    point(name, with_map=False, uses=sizes)
