"""The README's commands, as they stand there. tests/packaging runs those that build and install."""

import os
import re
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

from support.harness import BUILD, ROOT, Job, recorder_lines
from support.workloads import SOURCES

README = (ROOT / "README.md").read_text()
COMMANDS = "".join(re.findall(r"```sh\n(.*?)```", README, re.DOTALL)).splitlines()


def test_a_new_user_gets_from_the_job_to_an_attachment(tmp_path):
    job = Job(tmp_path, "sim-torch")
    shutil.copy(SOURCES / "distill.py", tmp_path / "train.py")
    path = os.pathsep.join([str(BUILD), str(Path(sys.executable).parent), os.environ["PATH"]])
    settings = {"PATH": path, "CUSIM_GPUS": 2, "CUTRACE_DIR": None, "HF_HOME": tmp_path / "home"}
    launch, *others = [line for line in COMMANDS if line.startswith("cutrace ")]

    printed = recorder_lines(job.run("sh", "-c", launch, traced=False, status=1, **settings).stderr)
    where, cause, advice = recorder_lines(README)[1:4]
    assert {where, cause, advice} <= set(printed)
    outputs = [job.run("sh", "-c", line, traced=False, **settings).stdout for line in others]
    # The job's own batch of 4 has run out, and fit's run at 3 has finished.
    assert any("The largest size that fits in 80.00 GiB is 3." in output for output in outputs)
    with zipfile.ZipFile(tmp_path / "cutrace-bundle.zip") as bundle:
        assert "giant temporaries" in bundle.read("issue.md").decode()
    assert (tmp_path / "report.html").exists() and list(tmp_path.glob("snapshot*.pickle"))


def test_every_make_target_exists():
    targets = set(re.findall(r"(?:^|`|sudo )make ([a-z][a-z-]+)", README, re.MULTILINE))
    rules = subprocess.run(
        ["make", "-pq", "clean"], cwd=ROOT, capture_output=True, text=True
    ).stdout
    assert (
        {"demo", "test", "install"}
        <= targets
        <= set(re.findall(r"^([a-z-]+):", rules, re.MULTILINE))
    )


def test_every_link_leads_to_a_file():
    for page in [ROOT / "README.md", *(ROOT / "docs").rglob("*.md")]:
        for target in re.findall(r"\]\((?!https?:|#)([^)#]+)", page.read_text()):
            assert (page.parent / target).exists(), f"{page.name} links to {target}"
