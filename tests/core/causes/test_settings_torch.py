"""What `whatif` and a report say of settings and capacities, against running the scene again.
`-rP` shows each rerun."""

import dataclasses
import json
import random
import re
import sys

import pytest
from core.causes.advice import ROOM, in_bytes
from core.causes.proofs import REFUSALS, flaws
from core.causes.public_cases import CASES
from core.causes.table import BY_NAME, EXPANDABLE, SCENES
from support.harness import MIB, Job, sample
from support.recordings import unpack
from support.reruns import whatif

VARIABLE = "PYTORCH_CUDA_ALLOC_CONF"
TOLERANCE = 0.02

FAILING = [scene.name for scene in SCENES if scene.ends == "oom"]
HEALTHY = [scene.name for scene in SCENES if scene.ends == "healthy"]
# A seeded sample would seldom hold a scene for which a setting is advised.
SOME_FAILING = ["case.long-run", *random.Random(1).sample(FAILING, 3)]


class Case:
    def __init__(self, runner, name):
        self.runner, self.first, self.results = runner, runner.outcome(BY_NAME[name]), {}
        assert list(flaws(self.first)) == [], self.first.facts
        pid = self.first.launch["pids"][self.first.rank]
        (self.trace,) = self.first.folder.glob(f"*[!0-9]{pid}.cutrace")
        self.capacity = in_bytes(self.first.scene.capacity)

    def finishes(self, conf, capacity, fix=None):
        """Whether a rerun finishes the step that failed, or a healthy scene as a whole."""
        key = conf, capacity, fix
        if key not in self.results:
            self.results[key] = self.rerun(*key)
            print(f"{self.first.scene.name} {conf!r} {capacity / MIB:.0f} MiB: {self.results[key]}")
        return self.results[key]

    def rerun(self, conf, capacity, fix):
        scene, steps = self.first.scene, self.first.facts.steps
        request = {"fix": fix}
        if scene.ends == "oom":  # so that it stops soon after that step
            request["room"] = {"steps": steps, "ballast": 0}
        quiet = {"SCENE_RERUN": json.dumps(request), "CUTRACE_OFF": "native,python,holders"}
        again = dataclasses.replace(
            scene, capacity=str(capacity), environment=scene.environment | quiet | {VARIABLE: conf}
        )
        outcome = self.runner.launch(again, self.first.folder.with_name("rerun"))
        error = getattr(outcome.facts, "error", outcome.output())  # too full to save its facts
        if error is None:
            return True
        assert any(text in error for text in (*REFUSALS, "ALLOCATION_FAILED")), outcome.output()
        return scene.ends == "oom" and outcome.facts.steps > steps

    def wrong_shortfalls(self, results):
        for result in results:
            conf, capacity = result["conf"], result["capacity_bytes"]
            if result["fits"] is not False or not result["margin_bytes"]:
                continue
            short = -result["margin_bytes"]
            slack = 1 if result["may_lack_more"] else int(short * TOLERANCE)
            if self.finishes(conf, min(capacity + short - slack, ROOM)):
                yield f"less is enough: {result}"
            if not result["may_lack_more"] and not self.finishes(conf, capacity + short + slack):
                yield f"it takes more: {result}"


@pytest.fixture(scope="module", params=sample(SOME_FAILING, FAILING))
def failed(request, scene_runner):
    return Case(scene_runner, request.param)


def test_an_advised_setting_finishes_the_step(failed):
    fitting = {result["conf"] for result in whatif(failed.trace)["results"] if result["advised"]}
    fitting |= set(re.findall(rf"Fits with .* to spare: {VARIABLE}=(\S+)", failed.first.text()))
    assert [conf for conf in fitting if not failed.finishes(conf, failed.capacity)] == []
    if any(fix["id"] == "expandable-segments" for c in failed.first.causes for fix in c["fixes"]):
        assert failed.finishes(EXPANDABLE[VARIABLE], failed.capacity, "expandable-segments")


def test_a_shortfall_after_an_oom_is_no_larger_than_the_reruns(failed):
    results = whatif(failed.trace)["results"]
    assert list(failed.wrong_shortfalls(results[: sample(2, None)])) == []


def test_the_smallest_gpu_finishes_the_step(failed):
    if failed.first.scene.name.startswith("starved-library"):
        pytest.skip("its program fills a GPU of any size")
    for found in whatif(failed.trace)["smallest"]:
        if found["capacity_bytes"]:
            assert failed.finishes(found["conf"], found["capacity_bytes"]), found


@pytest.mark.parametrize("name", sample(["steps.varying"], HEALTHY))
def test_a_shortfall_is_for_the_whole_run(scene_runner, name):
    case = Case(scene_runner, name)
    capacity = case.first.facts.outside + case.first.facts.peak * 3 // 4
    results = whatif(case.trace, f"--capacity={capacity}")["results"]
    assert not any(result["fits"] for result in results)
    assert list(case.wrong_shortfalls(results[: sample(2, None)])) == []
    for found in whatif(case.trace)["smallest"]:
        assert not found["capacity_bytes"] or case.finishes(found["conf"], found["capacity_bytes"])


@pytest.mark.parametrize("name", sample(["contrastive_audio"], CASES))
def test_a_public_case_finishes_with_the_first_advised_setting(name, tmp_path):
    case = CASES[name]
    results = whatif(unpack(case.archive, tmp_path))["results"]
    for conf in [result["conf"] for result in results if result["advised"]][:1]:
        assert case.ranks == 1
        settings = {"OMP_NUM_THREADS": 1, "HF_HUB_OFFLINE": 1, **case.env, VARIABLE: conf}
        Job(tmp_path, "sim-torch").run(sys.executable, case.program, **settings)
