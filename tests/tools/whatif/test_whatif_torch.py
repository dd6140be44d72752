"""Whatif on what today's recorder writes of a live PyTorch. Its answers are judged at length in
test_scenes.py and test_workloads.py."""

import itertools
import sys
import time

import pytest
from support.harness import MIB, sample
from support.reruns import Score, answers, gets_past, whatif
from support.workloads import ALLOCATORS, SHUFFLES, TRAINING

ROOM = 2048 - 300
EXPANDABLE, SPLIT = "expandable_segments:True", "max_split_size_mb:128"
PROGRAMS = {
    "training": [TRAINING, "graph"],
    "streams": [*SHUFFLES, "many_streams", "threads"],
    "pressure": [f"pressure:1:{sample(12, 100)}"],
}


def test_answers_agree_with_reruns(players):
    score = Score()
    for seed, trace, failed in players.failures(4, 410000):
        rerun, step = players.workload(seed, EXPANDABLE, last=failed)
        assert all(whatif(path, "--conf=default")["rebuilt"] for path in (trace, rerun))
        score[answers(trace, EXPANDABLE, read=gets_past)[0], step is None] += 1
    assert score.agreed() == score.definite() >= 3
    found = whatif(players.workload(seed, wrap_at=failed // 2)[0], "--conf=default")
    assert found["wrapped"] and found["rebuilt"]


def test_the_size_asked_for_is_recorded(players):
    trace, _ = players.play("with_spare_tails")
    (result,) = whatif(trace, f"--conf={EXPANDABLE}")["results"]
    assert result["margin_bytes"] == ROOM * MIB - players.result("with_spare_tails", EXPANDABLE)


@pytest.mark.parametrize(
    ("program", "name"),
    sample(
        list(zip(PROGRAMS, itertools.cycle(ALLOCATORS))),
        list(itertools.product(PROGRAMS, ALLOCATORS)),
    ),
)
def test_real_programs_are_rebuilt(run, program, name):
    allocator = ALLOCATORS[name]
    trace = run("allocator.py", *PROGRAMS[program], allocator=allocator).job.out
    found = whatif(trace, f"--conf={SPLIT}")
    assert found["rebuilt"], found["results"][0]["reason"]
    assert found["recorded_conf"] == allocator


def has_header(job):
    return any(path.stat().st_size for path in job.traces())


def test_a_killed_run_is_never_said_to_fit(torch_job):
    script = "import time, torch; x = torch.empty(600 << 18, device='cuda'); time.sleep(600)"
    with torch_job.start(sys.executable, "-c", script, CUSIM_CAPACITY="2G") as run:
        try:
            while not (has_header(torch_job) and torch_job.process()["layers"].count("tensor")):
                assert run.poll() is None, run.stderr.read()
                time.sleep(0.1)
            assert answers(torch_job.out, "", EXPANDABLE) == [True, True]
        finally:
            run.kill()
    (result,) = whatif(torch_job.out, f"--conf={EXPANDABLE}")["results"]
    assert (result["fits"], result["margin_bytes"], result["advised"]) == (None, None, False)
    assert f"leaves {(ROOM - 600) / 1024:.2f} GiB free" in result["reason"]
    assert answers(torch_job.out, "", capacity="800M") == [False]
    assert [entry["capacity_bytes"] for entry in whatif(torch_job.out)["smallest"]] == [None, None]
