"""Shapes, dtypes, modules and uses, in each release that has the tensor layer."""

import re

from support.harness import ROOT
from support.tensor_facts import (
    assert_modules_match,
    assert_shapes_match,
    assert_uses_match,
    labelled_outputs,
)

# The names in c10::ScalarType that are not Python's.
C_NAMES = {"byte": "uint8", "char": "int8", "short": "int16", "int": "int32", "long": "int64"}
C_NAMES |= {"half": "float16", "float": "float32", "double": "float64", "complexhalf": "complex32"}
C_NAMES |= {"complexfloat": "complex64", "complexdouble": "complex128"}


def test_known_tensors(run, release, usage_hook):
    traced = run("labels.py", "known")
    point = traced.point("point")
    device = traced.device_at(point)
    blocks = [block for segment in device["segments"] for block in segment["blocks"]]
    labels = {int(block["address"], 16): block.get("label") for block in blocks}
    assert [[at, labels[at]] for at, _ in point["tensors"]] == point["tensors"]
    resized = {"shape": [9, 300], "dtype": "float64"} if release.has("dtype function") else None
    assert labels[point["resized"]] == resized
    assert device["live_uses"]["weights"] == point["weights"]


def test_a_convnet_against_a_dispatch_mode(run, release):
    release.need("dispatch modes")
    traced = run("labels.py", "trained")
    outputs = labelled_outputs(traced)
    assert_shapes_match(outputs, least_share=0.9 if release.has("dtype function") else 0.5)
    assert_modules_match(outputs)
    for point in traced.points:
        if "uses" in point:
            assert_uses_match(traced, point)


def test_the_dtypes_have_their_numbers(release, usage_hook):
    include = release.libraries.parent / "include"
    headers = [include / "c10/core/ScalarType.h", include / "torch/headeronly/core/ScalarType.h"]
    text = "".join(header.read_text() for header in headers if header.exists())
    listing = text.partition("#define AT_FORALL_SCALAR_TYPES_WITH_COMPLEX_AND_QINTS")[2]
    numbered = re.findall(r"(\w+)\) +/\* (\d+) \*/", listing.partition("\n\n")[0])
    table = (ROOT / "src/core/pytorch/dtype.c").read_text()
    ours = dict(enumerate(re.findall(r'"(\w+)"', table)))
    assert len(numbered) > 16
    for name, number in numbered:
        assert ours[int(number)] == C_NAMES.get(name.lower(), name.lower())
