"""The worked examples: the outputs that their pages quote, their causes, and their fixes.

If an output has changed on purpose, `make examples` rewrites the pages.
"""

import itertools
import re
import sys
import zipfile

import pytest
from support.harness import GIB, MIB, ROOT
from support.transcripts import CAPACITY, EXAMPLES, Reader
from support.workloads import SOURCES

PAGES = [ROOT / "docs/getting-started.md", EXAMPLES / "README.md"]
PROGRAMS = sorted(path.name for path in EXAMPLES.glob("*.py"))
GPU = 16 * GIB


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("examples")


@pytest.fixture(scope="module")
def steps(folder):
    return [step for page in PAGES for step in Reader(page, folder / page.stem).follow()]


def runs_of(program, steps):
    return [step for step in steps if step.command.endswith(f"python {program}")]


@pytest.fixture
def failure_of(steps, run):
    """Gives the verdict on the page, and PyTorch's counters from another run of the program."""

    def verdict_and_facts(program):
        command = (sys.executable, SOURCES / "counted.py", EXAMPLES / program)
        settings = {"PYTORCH_CUDA_ALLOC_CONF": None, "PYTHONDONTWRITEBYTECODE": 1}
        facts = run.command(*command, CUSIM_CAPACITY=CAPACITY, **settings).point("failure")
        return runs_of(program, steps)[0].quoted, facts

    return verdict_and_facts


def size(pattern, text):
    """The bytes of the size that stands for the {} in the pattern."""
    number, unit = re.search(pattern.format(r"([\d.]+) ([MG])iB"), text).groups()
    scale = {"M": MIB, "G": GIB}[unit]
    return pytest.approx(float(number) * scale, abs=scale / 100)


def test_every_quoted_output_is_what_the_command_prints(steps):
    for step in steps:
        if not step.is_true():
            assert step.quoted == step.actual, step.command


@pytest.mark.parametrize("program", PROGRAMS)
def test_the_program_runs_out_and_finishes_with_the_fix_on_its_page(program, steps):
    before, after = (step.result for step in runs_of(program, steps))
    assert before.returncode == 1 and "torch.OutOfMemoryError" in before.stderr
    assert (after.returncode, after.stdout, after.stderr) == (0, "Finished.\n", "")


@pytest.mark.parametrize("program", PROGRAMS)
def test_the_verdict_has_pytorchs_request_line_and_step(program, failure_of):
    verdict, facts = failure_of(program)
    assert facts["request"] == size("asked for {}", verdict)
    assert facts["free"] == size("{} of 16.00 GiB free", verdict)
    assert re.search(rf"^cutrace: at .*\b{program}:{facts['line']}\b", verdict, re.MULTILINE)
    assert f"step {len(facts['steps']) + 1} (inferred)" in verdict


def test_the_large_batch_fills_the_gpu_in_its_first_forward_pass(failure_of):
    verdict, facts = failure_of("too_large.py")
    assert "it does not fit" in verdict and facts["steps"] == []
    # A layer has 12 x 1024 x 1024 weights, and 13 x 1024 biases and scales. The stack has 12
    # copies of the 13th.
    weights = 13 * (12 * 1024 + 13) * 1024 * 4
    inputs, workspaces = 128 * 256 * 1024 * 4, 33 * MIB
    assert facts["allocated"] - weights - inputs - workspaces == size("{} activations", verdict)
    assert facts["reserved"] - facts["allocated"] < facts["request"]


def test_the_leak_adds_one_steps_logits_at_every_step(failure_of):
    verdict, facts = failure_of("leak.py")
    logits = 2048 * 32_000 * 4
    rises = [b["end"] - a["end"] for a, b in itertools.pairwise(facts["steps"])]
    assert "a leak" in verdict and set(rises) == {logits}
    assert logits == size("{} every step", verdict)
    assert logits * (len(facts["steps"]) + 1) == size(r"a leak\. {}", verdict)


def test_the_fragmented_job_has_held_more_than_it_fails_with(failure_of):
    verdict, facts = failure_of("fragmentation.py")
    assert facts["reserved"] - facts["allocated"] == size(r"fragmentation\. {}", verdict)
    assert facts["allocated"] + facts["request"] < facts["steps"][0]["peak"]


def test_the_spike_is_the_batch_with_the_long_document(failure_of):
    verdict, facts = failure_of("spike.py")
    assert "a data spike" in verdict and len(facts["steps"]) == 700 // 32
    assert max(step["peak"] for step in facts["steps"]) < GPU / 3
    assert facts["request"] == pytest.approx(3 * 6000 * 32 * 768 * 4, abs=2 * MIB)


def test_getting_started_leaves_a_page_and_an_attachment(folder, steps):
    folder /= "getting-started"
    assert (folder / "report.html").read_text().lower().startswith("<!doctype html>")
    with zipfile.ZipFile(folder / "cutrace-bundle.zip") as bundle:
        assert {"issue.md", "report.txt", "report.html"} <= set(bundle.namelist())
