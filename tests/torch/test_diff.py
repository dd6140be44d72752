"""`cutrace diff` names the function and the package behind a library upgrade's second copy."""

import json
import shutil
import sys

import pytest
from diff_output import changes, diff_json, diff_text, only_device, write_tree
from harness import BUILD, MIB, Job
from workloads import SOURCES

LAYER = 4096 * 4096 * 4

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


def serve(folder, version, **variables):
    """Each run has its own checkout and its own site-packages."""
    job = Job(folder, "sim-torch")
    packages = job.folder / f"venv-{version}/site-packages"
    files = {
        "keeper/__init__.py": API + "import ctypes; ctypes.CDLL(__path__[0] + '/_native.so')\n",
        "keeper/layers.py": VERSIONS[version],
        f"keeper-{version}.dist-info/METADATA": f"Name: keeper\nVersion: {version}\n",
    }
    write_tree(packages, files)
    # The recorder lists only a site-packages that has a binary loaded, as PyTorch's own does.
    shutil.copy(BUILD / "libunwind.so.8", packages / "keeper/_native.so")
    shutil.copy(SOURCES / "model_server.py", job.folder)
    variables = {"CUSIM_CAPACITY": "1200M", "PYTHONPATH": packages} | variables
    result = job.run(sys.executable, "model_server.py", **variables)
    return job.out, json.loads(result.stdout)


@pytest.fixture(scope="module")
def good(tmp_path_factory):
    return serve(tmp_path_factory.mktemp("good"), "1.4.0")


def test_a_second_copy_of_the_weights_after_an_upgrade(good, tmp_path):
    before, old = good
    after, new = serve(tmp_path, "1.5.0")
    assert (old["saved"], new["saved"]) == (8, None)
    growth = new["peak"] - old["peak"]

    document = diff_json(before, after, "--max-growth", "10M", status=1)
    device = only_device(document)
    assert device["growth_bytes"] == growth > 0
    assert device["after"]["peak_reserved_bytes"] == new["peak_reserved"]
    assert [(site["name"], site["growth_bytes"]) for site in device["sites"]] == [
        ("model_server.py handle_save", growth),
        ("model_server.py load_model", 0),
    ]
    (part,) = device["sites"][0]["parts"]
    assert part["name"] == "keeper.save_model -> keeper/layers.py to_row_major -> aten::clone"
    assert (part["after_blocks"], part["changed_packages"]) == (growth // LAYER, ["keeper"])
    assert "state_dict" in [frame["function"] for frame in part["stack"]]
    assert changes(document) == {"keeper": ("1.4.0", "1.5.0")}
    (outside,) = device["other_sites"]
    assert (outside["name"], outside["growth_bytes"]) == ("model_server.py load_model", 16 * MIB)
    assert document["gate"]["result"] == "oom"
    assert any("the gate does not count it" in note for note in document["notes"])

    text = diff_text(before, after)
    assert f"AFTER ran out of memory asking for {LAYER // MIB}.00 MiB" in text
    assert f"model_server.py handle_save -> {part['name']}" in text
    assert " state_dict\n" in text
    assert "It runs through a changed package, keeper: 1.4.0 -> 1.5.0" in text


def test_tensors_are_not_held_against_segments(good, tmp_path):
    after, _ = serve(tmp_path, "1.4.0", CUTRACE_OFF="tensor")
    for paths, name in [((good[0], after), "BEFORE"), ((after, good[0]), "AFTER")]:
        document = diff_json(*paths, "--max-growth", "1G", "--as-recorded", status=2)
        assert not only_device(document)["comparable"]
        (warning,) = document["warnings"]
        assert f"not comparable: {name}'s counts PyTorch's tensors" in warning
