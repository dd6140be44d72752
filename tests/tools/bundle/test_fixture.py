"""A bundle of each released format stays readable. Beside it is what its two ranks saw then."""

import json
import re
from collections import Counter
from types import SimpleNamespace

import pytest
from support.bundling import files_in, processes
from support.harness import ROOT, cutrace, moment


@pytest.fixture(params=[1, 2])
def frozen(request):
    path = ROOT / f"tests/fixtures/format-{request.param}/bundle.zip"
    return SimpleNamespace(path=path, saw=json.loads(path.with_suffix(".json").read_text()))


def line_of(stack):
    return [frame["line"] for frame in stack if frame["file"].endswith("/driver_job.py")][-1]


def test_its_files(frozen):
    files = files_in(frozen.path)
    names = [re.sub(r"\d+\.cutrace", "PID.cutrace", name) for name in sorted(files)]
    assert names == [
        "contents.txt",
        "issue.md",
        "report.html",
        "report.txt",
        "traces/rank0-host1-PID.cutrace",
        "traces/rank1-host1-PID.cutrace",
    ]
    assert (
        f"FAILED AT driver_job.py:{frozen.saw[0]['failed']['line']} " in files["issue.md"].decode()
    )


@pytest.mark.parametrize(("rank", "ended"), [(0, "exit"), (1, "killed")])
def test_each_rank_is_as_it_saw_itself(frozen, rank, ended):
    saw = frozen.saw[rank]
    (process,) = processes(frozen.path, "--rank", rank)
    assert (process["exact"], process["ended"], process["host"]) == (True, ended, "host1")
    assert process["oom"]["requested_bytes"] == saw["failed"]["bytes"]
    assert line_of(process["oom"]["stack"]) == saw["failed"]["line"]
    (device,) = process["devices"]
    assert device["peak_allocated_bytes"] == max(point["allocated"] for point in saw["points"])
    live = Counter()
    for site in device["live_sites"]:
        live[str(line_of(site["stack"]))] += site["bytes"]
    assert live == saw["live"]
    for point in saw["points"]:
        at = min(float(moment(process, point["time"])), process["duration"])
        (then,) = processes(frozen.path, "--rank", rank, "--at", f"{at:.6f}")
        assert then["devices"][0]["live_bytes"] == point["allocated"]


def test_every_command_opens_it(frozen, tmp_path):
    for command in [
        ["report"],
        ["report", "--html", tmp_path / "page.html"],
        ["timeline"],
        ["whatif"],
        ["diff", frozen.path],
        ["export", "--format", "csv", "-o", tmp_path / "events.csv"],
        ["top"],
        ["bundle", "-o", tmp_path / "again.zip"],
    ]:
        assert "cutrace:" not in cutrace(*command, frozen.path, PATH="").stderr
    assert [process["ended"] for process in processes(tmp_path / "again.zip")] == ["exit", "killed"]
