"""Holds the answers of `cutrace whatif` against really running PyTorch again."""

import contextlib
import itertools
import json
import shutil
import subprocess
import sys
from collections import Counter

from support import seeded
from support.harness import BUILD, MIB, ROOT, TESTS, Job, cutrace
from support.workloads import SOURCES


def whatif(path, *arguments):
    return json.loads(cutrace("whatif", path, "--json", *arguments).stdout)


def answers(path, *confs, capacity=None):
    """Whether each fits: True, False or None."""
    options = [f"--conf={conf}" for conf in confs] + [f"--capacity={capacity}"] * bool(capacity)
    return [result["fits"] for result in whatif(path, *options)["results"]]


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
                shutil.rmtree(trace)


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
