"""Programs that fail as public bug reports describe. public/cases.json has each report's address,
and its cause as model-labelled without sight of the rules."""

import json
import sys
from pathlib import Path

import pytest
from support.harness import LONG, Job

PUBLIC = Path(__file__).resolve().parent / "public"
CASES = {case["name"]: case for case in json.loads((PUBLIC / "cases.json").read_text())}

# Each imports PyTorch afresh. These three once misled a rule.
QUICK = ["driving_policy", "image_translation", "document_vectors"]


@pytest.mark.parametrize("name", CASES if LONG else QUICK)
def test_the_cause_is_that_of_the_report(tmp_path, name):
    case, job = CASES[name], Job(tmp_path, "sim-torch")
    settings = {"OMP_NUM_THREADS": 1, "HF_HUB_OFFLINE": 1, **case["env"]}
    job.run(sys.executable, PUBLIC / f"{name}.py", status=1, **settings)
    failed = min(
        (process for process in job.processes() if process["oom"]),
        key=lambda process: process["start_unix_ns"] + process["oom"]["time"] * 1e9,
    )
    causes = failed["oom"]["causes"]
    assert causes[0]["id"] == case["expected"]
    if name == "image_translation":  # a first training step, which repeats one line's operator
        assert [cause["id"] for cause in causes] == ["other-process"]
