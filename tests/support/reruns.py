"""Holds the answers of `cutrace whatif` against really running PyTorch again."""

import contextlib
import hashlib
import itertools
import json
import os
import shutil
import subprocess
import sys
from collections import Counter

from support import recordings, seeded
from support.harness import BUILD, MIB, ROOT, TESTS, Job, cutrace
from support.workloads import SOURCES

# Where the tests in tools/whatif get their runs: "recorded", "live", or "record" for `make record`.
MODE = os.environ.get("CUTRACE_TEST_WHATIF", "recorded")


def whatif(path, *arguments):
    return json.loads(cutrace("whatif", path, "--json", *arguments).stdout)


def gets_past(result):
    """Whether it gets past the failed request, whatever may follow: True, False or None."""
    return result["answer"] == "gets-further" or result["fits"]


def answers(path, *confs, capacity=None, read=lambda result: result["fits"]):
    """Whether each fits: True, False or None."""
    options = [f"--conf={conf}" for conf in confs] + [f"--capacity={capacity}"] * bool(capacity)
    return [read(result) for result in whatif(path, *options)["results"]]


def advice(folder, *options, budget=200000):
    """The kind of advice that a report would get, and the margin of each setting."""
    (trace,) = folder.glob("*.cutrace")
    command = [BUILD / "programs/advice", trace, str(budget), *options]
    kind, *settings = subprocess.check_output(command, text=True).splitlines()
    return kind, {conf: int(margin) for conf, margin in map(str.split, settings)}


class Players(contextlib.ExitStack):
    """One PyTorch process for each value of PYTORCH_CUDA_ALLOC_CONF, which it reads at import."""

    def __init__(self, folder, python=sys.executable, module="shortages", **variables):
        super().__init__()
        self.module = module
        search = [ROOT / "python", TESTS, variables.get("PYTHONPATH")]
        variables["PYTHONPATH"] = ":".join(str(folder) for folder in search if folder)
        self.job, self.python, self.variables = Job(folder, "sim-torch"), python, variables
        self.processes, self.numbers = {}, itertools.count()

    def process(self, conf):
        if conf not in self.processes:
            log = self.enter_context((self.job.folder / "stderr").open("a"))
            process = self.job.start(
                self.python,
                SOURCES / "forked.py",
                self.module,
                popen={"stdin": subprocess.PIPE, "stderr": log},
                PYTORCH_CUDA_ALLOC_CONF=conf or None,
                PYTHONDONTWRITEBYTECODE=1,
                CUSIM_EVENT_DELAY=3,
                **self.variables,
            )
            self.processes[conf] = self.enter_context(process)
        return self.processes[conf]

    def play(self, scene, conf="", capacity=2048 * MIB, environment=(), **arguments):
        """Gives the folder of the trace, which has the smallest ring, and the scene's result."""
        folder = self.job.folder / f"trace-{next(self.numbers)}"
        environment = dict(environment, CUSIM_CAPACITY=str(capacity), CUSIM_LEDGER="")
        environment |= {"CUTRACE_DIR": str(folder), "CUTRACE_SIZE": "1M"}
        # The scenes wait for the recorder by dumps, each of which would search for holders.
        environment["CUTRACE_OFF"] = ",".join(
            filter(None, [environment.get("CUTRACE_OFF"), "holders"])
        )
        return folder, self.ask(scene, arguments, environment, conf)

    def ask(self, scene, arguments, environment, conf=""):
        task = {"scene": scene, "arguments": arguments, "environment": environment}
        process = self.process(conf)
        print(json.dumps(task), file=process.stdin, flush=True)
        answer = json.loads(process.stdout.readline() or "{}")
        assert "result" in answer, answer.get("error") or (self.job.folder / "stderr").read_text()
        return answer["result"]

    def workload(self, seed, conf="", capacity=None, **arguments):
        capacity = capacity or seeded.workload(seed)[1]
        return self.play("workload", conf, capacity, seed=seed, **arguments)

    def result(self, scene, *settings, **arguments):
        """As `play`, for a run whose trace is not needed."""
        trace, result = self.play(scene, *settings, **arguments)
        self.discard(trace)
        return result

    def failed_step(self, seed, conf="", capacity=None, **arguments):
        capacity = capacity or seeded.workload(seed)[1]
        return self.result("workload", conf, capacity, seed=seed, **arguments)

    def discard(self, trace):
        shutil.rmtree(trace, ignore_errors=True)  # the process may still be removing its own files

    def failures(self, count, first_seed, conf=""):
        """The seed, trace and failed step of workloads that run out of memory, with the kinds of
        workload taking turns."""
        kinds = len(seeded.KINDS)
        seeds = [itertools.count(first_seed + kind, kinds) for kind in range(kinds)]
        for number in range(count):
            for seed in seeds[number % kinds]:
                trace, failed = self.workload(seed, conf)
                if failed is not None:
                    yield seed, trace, failed
                    break
                self.discard(trace)


class RecordedPlayers(Players):
    """Takes each run from an archive, which has the result of every run, and the traces that were
    not discarded. Only `make record` runs PyTorch, for what is missing."""

    def __init__(self, folder, name):
        super().__init__(folder)
        self.archive = recordings.RECORDED / "whatif" / f"{name}.tar.xz"
        sources = [SOURCES / "shortages.py", TESTS / "support/seeded.py"]
        self.recipe = {path.name: hashlib.sha256(path.read_bytes()).hexdigest() for path in sources}
        self.store, self.runs, self.asked, self.kept = folder / "store", {}, {}, {}
        self.store.mkdir()
        if recordings.is_fresh(self.archive, self.recipe):
            recordings.unpack(self.archive, self.store)
            self.runs = json.loads((self.store / "runs.json").read_text())

    def play(self, scene, conf="", capacity=2048 * MIB, environment=(), **arguments):
        run = {"scene": scene, "conf": conf, "capacity": capacity, **dict(environment), **arguments}
        key = hashlib.sha256(json.dumps(run, sort_keys=True).encode()).hexdigest()[:12]
        if key not in self.runs:
            assert MODE == "record", f"there is no fresh recording of {run}; run `make record`"
            # Native frames would be half of each trace, and the replay does not read them.
            environment = {"CUTRACE_OFF": "native", **dict(environment)}
            trace, result = super().play(scene, conf, capacity, environment, **arguments)
            for file in [*trace.glob("*.cutrace"), *trace.parent.glob(f"{trace.name}.pickle")]:
                file.rename(self.store / f"{key}{file.suffix}")
            self.runs[key] = {"run": run, "result": result}
        self.asked[key] = self.runs[key]
        folder = self.job.folder / f"trace-{next(self.numbers)}"
        folder.mkdir()
        self.kept[folder] = list(self.store.glob(f"{key}.*"))
        for file in self.kept[folder]:
            is_trace = file.suffix == ".cutrace"
            os.link(file, folder / file.name if is_trace else folder.with_suffix(file.suffix))
        return folder, self.runs[key]["result"]

    def discard(self, trace):
        del self.kept[trace]
        super().discard(trace)

    def save(self):
        index = self.store / "runs.json"
        index.write_text(json.dumps(self.asked, indent=1))
        recordings.pack(self.archive, {index}.union(*self.kept.values()), self.recipe)


class Score(Counter):
    """Counts pairs of an answer and the truth."""

    def wrong_fits(self):
        return self[True, False]

    def uncertain(self):
        return self[None, True] + self[None, False]

    def agreed(self):
        return self[True, True] + self[False, False]

    def definite(self):
        return self.total() - self.uncertain()

    def __str__(self):
        fitting = self[True, True] + self[False, True] + self[None, True]
        return (
            f"{self.total()} cases, of which {fitting} fit;"
            f" {self.agreed()} of {self.definite()} definite answers agree;"
            f" {self.wrong_fits()} wrong fits; {self.uncertain()} uncertain"
        )
