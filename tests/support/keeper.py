"""Two releases of a made-up package. The later one copies its weights to save them."""

import shutil

from support.diff_output import write_tree
from support.harness import BUILD

API = """\
from keeper.layers import Layer

def save_model(model):
    return len(model.state_dict())
"""

OLD_LAYERS = """\
import torch

class Layer(torch.nn.Module):
    def __init__(self, width):
        super().__init__()
        self.weight = torch.nn.Parameter(torch.empty(width, width, device="cuda"))

    def _save_to_state_dict(self, destination, prefix, keep_vars):
        destination[prefix + "weight"] = self.weight.detach()
"""

NEW_LAYERS = """\
import ctypes
import torch

def to_row_major(weight):
    return weight.detach().clone()

class Layer(torch.nn.Module):
    def __init__(self, width):
        super().__init__()
        self.weight = torch.nn.Parameter(torch.empty(width, width, device="cuda"))
        self.scratch = ctypes.c_uint64()
        driver = ctypes.CDLL("libcuda.so.1")
        driver.cuMemAlloc_v2(ctypes.byref(self.scratch), ctypes.c_size_t(2 << 20))

    def _save_to_state_dict(self, destination, prefix, keep_vars):
        destination[prefix + "weight"] = to_row_major(self.weight)
"""

VERSIONS = {"1.4.0": OLD_LAYERS, "1.5.0": NEW_LAYERS}


def install_keeper(packages, version):
    files = {
        "keeper/__init__.py": API + "import ctypes; ctypes.CDLL(__path__[0] + '/_native.so')\n",
        "keeper/layers.py": VERSIONS[version],
        f"keeper-{version}.dist-info/METADATA": f"Name: keeper\nVersion: {version}\n",
    }
    write_tree(packages, files)
    # The recorder lists only a site-packages that has a binary loaded, as PyTorch's own does.
    shutil.copy(BUILD / "libunwind.so.8", packages / "keeper/_native.so")
