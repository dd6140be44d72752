"""A scene: a program, the machine that it runs on, and what a report must say of it."""

import functools
import json
import re
import shutil
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from types import SimpleNamespace

from support.harness import cutrace
from support.reruns import Players

HERE = Path(__file__).resolve().parent


@dataclass
class Scene:
    name: str
    program: str  # module.function in programs/
    arguments: dict = field(default_factory=dict)
    capacity: str = "8G"
    environment: dict = field(default_factory=dict)
    ranks: int = 1
    neighbours: tuple = ()  # the MiB that each process of another job holds
    host: dict | None = None  # the arguments of a FakeCgroup
    rank: int | None = None  # whose report is judged; by default the first to fail

    ends: str = "oom"  # or "survives" one, "healthy" or "killed"
    fails_at: str | None = None  # a mark in the program's traceback
    proof: Callable | None = None  # of the witness's facts, beside the cause's own

    first: str | None = None  # the cause that must come first
    site: str | None = None  # a mark that one of its sites must pass through
    absent: tuple = ()
    doubtful: tuple = ()  # causes that may be named, but not with high confidence


@functools.cache
def marks():
    """The file and line of each `# mark: NAME` comment."""
    found = {}
    for path in (HERE / "programs").glob("*.py"):
        for number, line in enumerate(path.read_text().splitlines(), 1):
            if match := re.search(r"# mark: (\S+)$", line):
                assert match[1] not in found, match[1]
                found[match[1]] = f"{path.name}:{number}"
    return found


def passes_through(site, place):
    return any(f"{Path(f['file'] or '').name}:{f['line']}" == place for f in site["stack"])


class Outcome:
    """What a scene left in its folder."""

    def __init__(self, scene, folder):
        self.scene, self.folder = scene, folder
        self.launch = json.loads((folder / "launch.json").read_text())
        self.rank = (self.launch["first_to_fail"] or 0) if scene.rank is None else scene.rank

    @functools.cached_property
    def facts(self):
        path = self.folder / f"witness-{self.rank}.json"
        witnessed = json.loads(path.read_text()) if path.exists() else {}
        return SimpleNamespace(**self.launch, **witnessed)

    @functools.cached_property
    def processes(self):
        return json.loads(cutrace("report", self.folder, "--json").stdout)["processes"]

    @property
    def process(self):
        (process,) = [p for p in self.processes if p["pid"] == self.launch["pids"][self.rank]]
        return process

    @property
    def causes(self):
        failed = self.scene.ends in ("oom", "survives")
        return (self.process["oom"] if failed else self.process)["causes"]

    def text(self):
        choice = ["--rank", self.rank] if self.scene.ranks > 1 else []
        return cutrace("report", self.folder, *choice).stdout

    def saved_text(self):
        """The report that the process wrote at its last OOM."""
        pid = self.launch["pids"][self.rank]
        for suffix in ("last-oom.txt", "oom.txt"):
            for path in self.folder.glob(f"*[!0-9]{pid}.{suffix}"):
                return path.read_text()
        return ""


class Stage(Players):
    """Plays each scene once, in a folder of its name, from one import of PyTorch."""

    def __init__(self, folder):
        module = "core.causes.launcher"
        super().__init__(folder, module=module, PYTHONPATH=HERE / "programs", PYTHONHASHSEED=0)
        self.outcomes = {}

    def outcome(self, scene):
        if scene.name not in self.outcomes:
            self.outcomes[scene.name] = self.perform(scene, self.job.folder / scene.name)
        return self.outcomes[scene.name]

    def perform(self, scene, folder):
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir()
        environment = {
            "CUSIM_CAPACITY": scene.capacity,
            "CUSIM_GPUS": scene.ranks,
            "CUSIM_LEDGER": folder / "ledger",
            "CUSIM_EVENT_DELAY": 0,
            "CUTRACE_DIR": folder,
            "CUTRACE_JOB": f"job-{next(self.numbers)}",
        } | scene.environment
        names = "program", "arguments", "ranks", "neighbours", "host"
        task = {name: getattr(scene, name) for name in names} | {"folder": str(folder)}
        launch = self.ask("launch", task, {name: str(v) for name, v in environment.items()})
        (folder / "launch.json").write_text(json.dumps(launch))
        return Outcome(scene, folder)
