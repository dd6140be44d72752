"""Programs that fail as public bug reports describe. public/cases.json has each report's address,
and its cause as model-labelled without sight of the rules."""

import hashlib
import json
import sys
from dataclasses import dataclass
from pathlib import Path

from support.harness import Job, cutrace
from support.recordings import RECORDED

PUBLIC = Path(__file__).resolve().parent / "public"


@dataclass
class Case:
    name: str
    env: dict
    expected: str

    @property
    def program(self):
        return PUBLIC / f"{self.name}.py"

    @property
    def archive(self):
        return RECORDED / "public" / f"{self.name}.tar.xz"

    def recipe(self):
        return {"env": self.env, "program": hashlib.sha256(self.program.read_bytes()).hexdigest()}

    def run(self, folder):
        """Gives the folder of the traces."""
        job = Job(folder, "sim-torch")
        settings = {"OMP_NUM_THREADS": 1, "HF_HUB_OFFLINE": 1, **self.env}
        job.run(sys.executable, self.program, status=1, **settings)
        return job.out

    def check(self, traces):
        processes = json.loads(cutrace("report", traces, "--json").stdout)["processes"]
        failed = min(
            (process for process in processes if process["oom"]),
            key=lambda process: process["start_unix_ns"] + process["oom"]["time"] * 1e9,
        )
        causes = [cause["id"] for cause in failed["oom"]["causes"]]
        assert causes[0] == self.expected, causes
        if self.name == "image_translation":  # a first step, which repeats one line's operator
            assert causes == ["other-process"], causes


CASES = {
    row["name"]: Case(row["name"], row["env"], row["expected"])
    for row in json.loads((PUBLIC / "cases.json").read_text())
}
