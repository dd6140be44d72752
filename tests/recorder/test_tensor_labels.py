"""Shapes and module paths on every supported Python, through stand-ins for PyTorch's libraries."""

import json

import pytest
from support.harness import PROGRAMS, Job, recorder_lines, sample
from support.interpreters import builds, command, each_version


def labels_of(job, python, seed, **variables):
    """By case: what the program expected of each tensor, and what the trace says."""
    result = job.run(
        *command(python, "modules.py", PROGRAMS / "libtorch_cuda.so", seed), **variables
    )
    assert recorder_lines(result.stderr) == []
    (segment,) = job.process("--blocks", "--at", "end")["devices"][0]["segments"]
    found = {int(block["address"], 16): block.get("label", {}) for block in segment["blocks"]}
    cases = {}
    for address, (case, label) in json.loads(result.stdout):
        found[address].pop("repeats", None)
        cases.setdefault(case, []).append((label, found[address]))
    return cases


@each_version()
@pytest.mark.parametrize("seed", range(sample(1, 5)))
def test_each_tensor_has_its_own_shape_and_module(tmp_path, version, seed):
    for number, python in enumerate(builds(version)):
        job = Job(tmp_path / str(number))
        cases = labels_of(job, python, seed)
        assert cases.keys() >= {"shapes", "raw", "replaced", "changed", "alone", "racing"}
        for case, pairs in cases.items():
            for expected, found in pairs:
                # While its model is being changed, a module may pass for a model of its own.
                if case == "racing" and found.get("module") != expected.get("module"):
                    assert expected["module"].endswith(found.get("module", ""))
                else:
                    assert found == expected, case
        uses = job.process("--at", "end")["devices"][0]["live_uses"]
        assert uses["weights"] == 64 * 64 * 4


@pytest.mark.parametrize("version", ["3.12"])
def test_with_python_off_only_the_shapes_are_known(job, version):
    cases = labels_of(job, builds(version)[0], 0, CUTRACE_OFF="python")
    assert cases.keys() >= {"shapes", "raw", "replaced"}
    for case, pairs in cases.items():
        for expected, found in pairs:
            assert found == {key: expected[key] for key in expected.keys() & {"shape", "dtype"}}, (
                case
            )
