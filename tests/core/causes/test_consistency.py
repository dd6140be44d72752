"""No report of a recorded OOM contradicts itself."""

import json

import pytest
from core.causes.consistency import contradictions, unreadable, unsupported
from core.causes.public_cases import CASES
from core.causes.table import SCENES
from support.harness import GIB, cutrace
from support.recordings import unpack

RUNS = [*(scene for scene in SCENES if scene.ends in ("oom", "survives")), *CASES.values()]


@pytest.mark.parametrize("run", RUNS, ids=lambda run: run.name)
def test_a_report_agrees_with_itself(tmp_path, run):
    report = json.loads(cutrace("report", unpack(run.archive, tmp_path), "--json").stdout)
    failed = [process for process in report["processes"] if process["oom"]]
    assert failed
    assert [found for process in failed for found in contradictions(process, tmp_path)] == []


@pytest.mark.parametrize(
    "sentence",
    [
        "it does not fit",
        "The job needs at least 15.00 GiB.",
        "That is 80.00 MiB more than there is room for.",
        "Saves 2.00 GiB; the job lacks at least 80.00 MiB.",
        "There is room for 15.00 GiB, but what was free was in pieces.",
        "Weights take 4.00 GiB (28% of the GPU).",
        "It holds 2.00 GiB of the 900.00 MiB.",
        "The floor rose from 2.00 GiB to 1.00 GiB.",
    ],
)
def test_the_check_sees_a_false_sentence(sentence):
    need = {"bytes": int(15.62 * GIB), "room_bytes": int(15.7 * GIB), "lacks_bytes": 0}
    assert any(unsupported(sentence, {"capacity_bytes": 16 * GIB, "need": need}))


def test_the_check_sees_too_many_lines_and_a_long_one():
    assert list(unreadable("\n".join(f"cutrace: {number}" for number in range(8))))
    assert list(unreadable("cutrace: " + "word " * 50))
    assert not list(unreadable("cutrace: report in " + "/folder" * 50))
