"""Snapshots that others recorded on real GPUs, against their manifest and their own entries."""

import csv
import io
import pickle
from functools import cache

import pytest
from support.harness import MIB, ROOT
from support.snapshot_output import report

FOLDER = ROOT.parent / "shared/snapshots"
if not (FOLDER / "manifest.tsv").exists():
    pytest.skip(f"the snapshots from real GPUs are not in {FOLDER}", allow_module_level=True)

with (FOLDER / "manifest.tsv").open() as table:
    MANIFEST = {row["file"]: row for row in csv.DictReader(table, delimiter="\t")}
TRAINING = ["training.pickle", "training-long.pickle", "windows-training.pickle"]


class PlainData(pickle.Unpickler):
    def find_class(self, module, name):
        raise pickle.UnpicklingError(f"a snapshot names no class, and this has {module}.{name}")


@cache
def device(name):
    (shown,) = report(FOLDER / name, "--at", "end")["devices"]
    return shown


def entries(name):
    snapshot = PlainData(io.BytesIO((FOLDER / name).read_bytes())).load()
    return [entry for history in snapshot["device_traces"] for entry in history]


def calls(entry, function):
    return any(frame["name"] == function for frame in entry["frames"])


def assert_is_total_of(size, chosen):
    """A block may be up to 1 MiB larger than its request."""
    asked = sum(entry["size"] for entry in chosen)
    slack = sum(MIB if entry["size"] > MIB else 511 for entry in chosen)
    assert 0 < asked <= size <= asked + slack


@pytest.mark.parametrize("name", MANIFEST)
def test_totals_are_the_manifests(name):
    shown, row = device(name), MANIFEST[name]
    assert shown["live_bytes"] == int(row["allocated_end"])
    assert shown["reserved_bytes"] == int(row["reserved_end"])
    assert shown["peak_reserved_bytes"] == int(row["peak_reserved"])
    assert int(row["peak_at_least"]) <= shown["peak_allocated_bytes"] <= int(row["peak_at_most"])


@pytest.mark.parametrize("name", MANIFEST)
def test_a_site_with_a_line_has_the_users(name):
    sites = device(name)["peak_sites"] + device(name)["live_sites"]
    files = {site["user_frame"]["file"] for site in sites if site["user_frame"]}
    assert files
    assert [file for file in files if "/project/" not in file] == []


@pytest.mark.parametrize("name", TRAINING)
def test_each_call_of_backward_is_a_step(name):
    passes = sum(e["action"] == "alloc" and calls(e, "_make_grads") for e in entries(name))
    steps = device(name)["inferred_steps"]
    assert (steps["kind"], steps["count"]) == ("training", passes)


@pytest.mark.parametrize("name", TRAINING[:2])
def test_what_outlives_backward_is_gradients(name):
    live = {}
    for entry in entries(name):
        if entry["action"] == "free_requested":
            live.pop(entry["addr"], None)
        elif entry["action"] == "alloc":
            if any("autograd::Engine::" in frame["name"] for frame in entry["frames"]):
                live[entry["addr"]] = entry
    assert_is_total_of(device(name)["live_uses"]["gradients"], list(live.values()))


def test_gradients_from_before_the_history_count_at_the_peak():
    name = "training-long.pickle"  # it calls zero_grad() only after its forward pass
    freed = [e for e in entries(name) if e["action"] == "free_requested" and calls(e, "zero_grad")]
    assert_is_total_of(device(name)["peak_uses"]["gradients"], freed)
