"""`cutrace diff` names the function and the package behind a library upgrade's second copy."""

import json
import shutil
import sys

import pytest
from support.diff_output import changes, diff_json, diff_text, only_device
from support.harness import MIB, Job
from support.keeper import install_keeper
from support.workloads import SOURCES

LAYER = 4096 * 4096 * 4


def serve(folder, version, **variables):
    """Each run has its own checkout and its own site-packages."""
    job = Job(folder, "sim-torch")
    packages = job.folder / f"venv-{version}/site-packages"
    install_keeper(packages, version)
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
    assert "state_dict\n" in text
    assert "It runs through a changed package, keeper: 1.4.0 -> 1.5.0" in text


def test_tensors_are_not_held_against_segments(good, tmp_path):
    after, _ = serve(tmp_path, "1.4.0", CUTRACE_OFF="tensor")
    for paths, name in [((good[0], after), "BEFORE"), ((after, good[0]), "AFTER")]:
        document = diff_json(*paths, "--max-growth", "1G", "--as-recorded", status=2)
        assert not only_device(document)["comparable"]
        (warning,) = document["warnings"]
        assert f"not comparable: {name}'s counts PyTorch's tensors" in warning
