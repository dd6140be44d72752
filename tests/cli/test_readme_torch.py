"""The README's commands, as they stand there. tests/packaging runs those that build and install."""

import re
import subprocess
import zipfile

from support.harness import ROOT, sample
from support.transcripts import Reader

README = (ROOT / "README.md").read_text()
COMMANDS = "".join(re.findall(r"```sh\n(.*?)```", README, re.DOTALL)).splitlines()


def test_a_new_user_gets_from_the_job_to_an_attachment(tmp_path):
    reader = Reader(ROOT / "README.md", tmp_path)
    (first,) = reader.follow()
    assert first.is_true(), f"`make examples` rewrites the verdict, which is now:\n{first.actual}"
    # Four sequences of 2048 tokens, and the line that calls kl_div.
    source = (tmp_path / "train.py").read_text().splitlines()
    line = int(re.search(r"at train.py:(\d+)", first.quoted)[1])
    assert "F.kl_div(" in source[line - 1] and "float32[4,2048,151936]" in first.quoted
    assert "Tried to allocate 4.64 GiB" in first.result.stderr

    launches = [line for line in COMMANDS if line.startswith("cutrace run ")]
    for launch in sample([], launches):
        assert "\ncutrace: try: " in reader.run(launch, status=1).stderr, launch
    others = [line for line in COMMANDS if line.startswith("cutrace ") and line not in launches]
    outputs = [reader.run(line).stdout for line in others]
    # The job's own batch of 4 has run out, and fit's run at 3 has finished.
    assert any("The largest size that fits in 80.00 GiB is 3." in output for output in outputs)
    with zipfile.ZipFile(tmp_path / "cutrace-bundle.zip") as bundle:
        assert "giant temporaries" in bundle.read("issue.md").decode()
        assert sum(name.startswith("traces/") for name in bundle.namelist()) == 2
    assert (tmp_path / "report.html").exists()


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
