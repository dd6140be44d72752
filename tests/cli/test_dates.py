"""Every output says when its run was. The oracles are Python's calendar and the test's clock."""

import json
import random
import re
import sys
import time
import zipfile
from datetime import datetime, timezone

import pytest
from support.format_writer import ALLOC, event, trace
from support.harness import ALLOCATE, MIB, cutrace
from support.terminal import on_terminal

DATE = re.compile(r"\d{4}-\d\d-\d\d \d\d:\d\d:\d\d UTC")
HOUR = 3600


def date(seconds, form="%Y-%m-%d %H:%M:%S UTC"):
    return datetime.fromtimestamp(seconds, timezone.utc).strftime(form)


def write(folder, *starts, peak_after=0):
    folder.mkdir(exist_ok=True)
    for rank, start in enumerate(starts):
        block = event(ALLOC, time=peak_after * 10**6, address=MIB, size=MIB)
        (folder / f"{rank}.cutrace").write_bytes(trace([block], rank=rank, start=start * 10**9))
    return folder


def document(*command):
    return json.loads(cutrace(*command, "--json").stdout)


def test_every_output_has_the_date_in_any_zone(tmp_path):
    start, iso = 1709251199, "2024-02-29T23:59:59Z"
    out = write(tmp_path / "out", start, peak_after=90)
    for command in (["report"], ["timeline"], ["whatif"], ["top", "--once"], ["diff", out]):
        assert date(start) in cutrace(*command, out, TZ="JST-9").stdout, command
    assert f"\nAt {date(start + 90)}\n" in cutrace("report", out).stdout
    assert document("report", out)["processes"][0]["started"] == iso
    assert document("timeline", out)["processes"][0]["started"] == iso
    assert document("whatif", out)["started"] == iso
    assert document("diff", out, out)["processes"][0]["before"]["started"] == iso
    cutrace("bundle", out, "-o", tmp_path / "bundle.zip")
    pasted = zipfile.ZipFile(tmp_path / "bundle.zip").read("issue.md").decode()
    assert date(start) in pasted and " ago" not in pasted


def test_the_calendar(tmp_path):
    edges = [f"{year}-{day}" for year in (2000, 2023, 2024, 2100) for day in ("01-01", "03-01")]
    starts = [int(datetime.fromisoformat(f"{day}T00:00+00:00").timestamp()) for day in edges]
    starts += [start - 1 for start in starts] + random.Random(1).sample(range(1, 1 << 33), 200)
    processes = document("report", write(tmp_path, *starts))["processes"]
    assert [p["started"] for p in processes] == [date(s, "%Y-%m-%dT%H:%M:%SZ") for s in starts]


def test_a_job_started_with_its_first_rank(tmp_path):
    text = cutrace("report", write(tmp_path, 2000000060, 2000000000, 0)).stdout
    assert text.splitlines()[1] == f"Started {date(2000000000)}"


def test_no_clock_gives_no_date(tmp_path):
    text = on_terminal("report", write(tmp_path, 0))
    assert not DATE.search(text) and " ago" not in text
    assert document("report", tmp_path)["processes"][0]["started"] is None


@pytest.mark.parametrize(
    "hours, age", [(-5, None), (0, None), (1, "1 hour"), (26, "26 hours"), (80, "3 days")]
)
def test_an_old_run_gives_its_age(tmp_path, hours, age):
    text = on_terminal("report", write(tmp_path, int(time.time()) - hours * HOUR - 60))
    assert re.findall(r"recorded (.*) ago", text) == ([age] if age else [])
    assert " ago" not in cutrace("report", tmp_path).stdout


def test_the_saved_report_has_the_time_of_the_oom(job):
    before = time.time()
    job.run(sys.executable, ALLOCATE, "hold=999999", TZ="JST-9")
    (saved,) = job.out.glob("*.oom.txt")
    (told,) = DATE.findall(saved.read_text())
    assert date(before) <= told <= date(time.time())
    assert f"\nAt {told}\n" in job.text()
