"""A Trainer fine-tune under `accelerate launch` runs out of memory, and is explained."""

from pathlib import Path

import pytest
from support.harness import recorder_lines
from support.workloads import LAUNCH, sites_through, source_line, total

PROGRAM = Path(__file__).with_name("programs") / "finetune.py"


def assert_explained(run, need, *arguments, **settings):
    need("accelerate")
    need("transformers")
    failed = run.command(*LAUNCH, PROGRAM, *arguments, status=1, HF_HUB_OFFLINE=1, **settings)
    weights, oom = failed.point("loaded")["weights"], failed.process["oom"]
    assert failed.process["exact"] and failed.process["oom_count"] == 1
    assert "GPU out of memory" in recorder_lines(failed.stderr)[0]
    assert Path(oom["user_frame"]["file"]).name == PROGRAM.name
    assert total(oom["sites"]) == oom["allocated_bytes"]
    # A block may be up to 1 MiB larger than its tensor.
    loaded = sites_through(oom["sites"], PROGRAM.name, source_line(PROGRAM, "from_pretrained"))
    assert weights <= oom["uses"]["weights"] == pytest.approx(weights, rel=0.03)
    assert weights <= total(loaded) == pytest.approx(weights, rel=0.03)
    assert oom["uses"]["optimizer_state"] == pytest.approx(2 * weights, rel=0.05)


def test_eager(run, need):
    assert_explained(run, need)


def test_compiled(run, need, triton_cache):
    assert_explained(run, need, "--compile", "--layers", 2, **triton_cache)
