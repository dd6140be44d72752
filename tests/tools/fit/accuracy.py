"""The jobs of test_accuracy_torch.py, and how each is put to `cutrace fit` and then rerun."""

import contextlib
import dataclasses
import functools
import queue
import re
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from support.harness import GIB, Job, sample
from support.sized_reruns import Advice, Reruns, fit_command, fit_traces
from support.workloads import EXPANDABLE

HERE = Path(__file__).parent

# No job comes near this, so no convolution goes without its workspace.
AMPLE = "1024G"

MODELS = ("bert", "gpt2", "llama", "qwen2", "t5", "vit")
IMPORTS = ["torch.distributed.fsdp", "torch.distributed.run", "transformers.trainer"]
IMPORTS += [f"transformers.models.{model}.modeling_{model}" for model in MODELS]


@dataclasses.dataclass
class Program:
    name: str
    capacities: tuple = ()
    sizes: tuple = (2, 3, 4)
    ranks: int = 1

    @property
    def path(self):
        return HERE / "programs" / f"{self.name}.py"

    @property
    def far_size(self):
        return 16 * max(self.sizes)

    def arguments(self, torchrun=("-m", "torch.distributed.run")):
        launcher = [*torchrun, "--standalone", "--nproc-per-node", self.ranks]
        return [*launcher, self.path] if self.ranks > 1 else [self.path]

    def marked_line(self):
        lines = enumerate(self.path.read_text().splitlines(), 1)
        (number,) = [number for number, line in lines if line.endswith("# mark: off-curve")]
        return number

    def lines_in(self, site):
        """The program's lines in a site's name, which may have a range of them."""
        places = re.findall(rf"\b{self.name}\.py:(\d+)(?:-(\d+))?", site)
        return {n for first, last in places for n in range(int(first), int(last or first) + 1)}


# The first capacity of each is also tried with expandable segments.
STEADY = [
    Program("llama_trainer", ("24G", "8G", "80G")),
    Program("resnet", ("16G", "8G", "40G")),
    Program("generate", ("24G", "8G", "80G")),
    Program("length", ("24G", "8G", "80G"), sizes=(64, 128, 192, 256)),
    Program("fsdp2", ("40G", "12G", "80G"), ranks=2),
    Program("lora", ("24G", "12G", "80G")),
    Program("bert", ("16G", "8G", "48G")),
    Program("vit", ("24G", "8G", "48G")),
    Program("unet", ("24G", "8G", "80G")),
    Program("checkpointing", ("32G", "11G", "80G")),
    Program("distill", ("16G", "8G", "80G")),
]
UNSTEADY = [Program("ragged"), Program("chunked_loss")]


@dataclasses.dataclass
class Outcome:
    """`plain` and `expandable` have an Advice for each capacity."""

    predicted: int
    measured: int
    plain: dict
    expandable: dict

    @property
    def error(self):
        return self.predicted / self.measured - 1


def ask(program, folder):
    """The job that ran `fit` as a command, and its answer."""
    job = Job(folder, "sim-torch")
    arguments, at = program.arguments(), program.far_size
    return job, fit_command(job, arguments, program.sizes, at, CUSIM_GPUS=program.ranks)


def measure(program, folder, reruns):
    job, answer = ask(program, folder)
    assert answer["largest"] is not None, answer["reason"]
    assert answer["at"]["size"] == program.far_size
    traces = job.folder / answer["folder"]
    arguments = program.arguments([HERE / "forking_torchrun.py"])

    def peak(size, capacity, allocator=""):
        gpus = {"CUSIM_CAPACITY": capacity, "CUSIM_GPUS": program.ranks}
        return reruns.peak(arguments, size, allocator, **gpus)

    @functools.cache
    def answer_for(capacity):
        return fit_traces(traces, program.sizes, "--capacity", capacity)

    def advice(key, capacity, allocator=""):
        def fits(size):
            return peak(size, capacity, allocator) is not None

        return Advice.taken(answer_for(capacity), fits, key)

    first = program.capacities[0]
    return Outcome(
        answer["at"]["peak_allocated_bytes"],
        peak(program.far_size, AMPLE),
        {each: advice("largest", each) for each in sample([first], program.capacities)},
        {first: advice("largest_expandable", first, EXPANDABLE)},
    )


class Study(contextlib.ExitStack):
    """Measures each job once. The whole study takes two at a time, each with its own servers."""

    def __init__(self, folders):
        super().__init__()
        self.folders, self.futures, self.idle = folders, {}, queue.SimpleQueue()
        workers = sample(1, 2)
        for _ in range(workers):
            reruns = Reruns(folders.mktemp("reruns"), "sim-torch", IMPORTS)
            self.idle.put(self.enter_context(reruns))
        self.pool = ThreadPoolExecutor(workers)
        self.callback(self.pool.shutdown, cancel_futures=True)

    def work(self, program, folder):
        if program in UNSTEADY:
            return ask(program, folder)[1]
        reruns = self.idle.get()
        try:
            return measure(program, folder, reruns)
        finally:
            self.idle.put(reruns)

    def start(self, program):
        """The future of a steady job's Outcome, or of the answer for an unsteady one."""
        if program.name not in self.futures:
            folder = self.folders.mktemp(program.name)
            self.futures[program.name] = self.pool.submit(self.work, program, folder)
        return self.futures[program.name]


def table(futures):
    """A job that could not be measured keeps its row, so that the others' figures still show."""

    def sizes(advices):
        return "".join(f"{f'{capacity}: {advice}':<18}" for capacity, advice in advices.items())

    rows = [f"{'job':<15}{'peak':>10}{'error':>9}  {'expandable':<18}default allocator"]
    for name, future in futures.items():
        if future.exception():
            rows.append(f"{name:<15}not measured")
            continue
        found = future.result()
        peak = f"{found.measured / GIB:6.2f} GiB{found.error:+9.2%}"
        rows.append(f"{name:<15}{peak}  {sizes(found.expandable)}{sizes(found.plain)}".rstrip())
    return "\n".join([*rows, "Sizes are given as capacity: advised/true."])
