"""Random secrets in random places: none may be in any decompressed byte of a bundle."""

import json
import random
import re
import string
import sys

import pytest
from support import format_writer as forge
from support.bundling import bundle, every_byte
from support.harness import ALLOCATE, MIB, ROOT, sample
from support.snapshot_output import entry, save, segment, stack

AWKWARD = [*" ()[]{}<>,:;'\"`|\\*?=@#$%&+!~^._-\t\n\x1b", " > ", "; ", " and ", "..", "é", "数"]

# Where a path's hidden part may end. The last few only look like a library's.
PLACES = [
    *("", "bin/", "Scripts/", "ipykernel_7/", "x.zip/", "usr/lib64/", "pytorch/torch/nn/modules/"),
    *("site-packages/torch/optim/", "dist-packages/transformers/models/", "lib/python3.12/"),
    *("lib/python3.12/{folder}/", "Lib/asyncio/{folder}/", "src/transformers/models/{folder}/"),
    *("site-packages/{folder}/", "site-packages/torch/../../{folder}/", "megatron/core/{folder}/"),
    *("site-packages/{folder}.egg/torch/", "site-packages/vllm/{own}/", "torchinductor_{token}/"),
]
BINARIES = ["{own}", "lib{own}.so.1", "libtorch_{own}.so", "libcudnn_{own}.so", "libc.so.6"]
SYMBOLS = ["{own}", "{own}::run", "at::_ops::{own}::call", "cudaMalloc{own}", "nccl{own}<{own}>"]
FUNCTIONS = ["{own}", "{own}_step", "{own}_from_pretrained", "{own}_closure"]
PACKAGES = ["{own}", "nvidia-{own}", "nvidia-{own}-cu12", "torch-{own}", "torch"]
VERSIONS = ["1.2+{own}", "1.2+cu130.{own}1", "1.2 and 1.3+{own}", "1.2{own}", "1.2+{text}"]
NOTES = ["python", "cuda-runtime", "cuda-driver", "nvidia-driver", "requests"]
VARIABLES = ["CUDA_VISIBLE_DEVICES", "PYTORCH_CUDA_ALLOC_CONF", "TF_GPU_ALLOCATOR"]

PROGRAM = """
import contextlib, json, sys
import cutrace
from allocate import allocate, use_gpu

use_gpu(0)
files, ranges = json.load(open(sys.argv[1]))
for file in files:
    exec(compile("allocate(1)", file, "exec"))
with contextlib.ExitStack() as stack:
    for name in ranges:
        stack.enter_context(cutrace.named_range(name))
    allocate(1 << 30)
"""


class Planter(random.Random):
    """Makes texts. `private` has the secrets that no bundle may hold, and `chosen` the user's own
    names, which only --hash-names must hide."""

    def __init__(self, seed):
        super().__init__(seed)
        self.private, self.chosen = set(), set()
        self.host, self.user = self.token(), self.token()

    def token(self, kind=None):
        token = "zq" + "".join(self.choices(string.ascii_lowercase, k=10))
        (self.private if kind is None else kind).add(token)
        return token

    def own(self):
        return self.token(self.chosen) + self.choice(["", "", self.user, f"_{self.host}"])

    def noise(self):
        return "".join(self.choices(AWKWARD, k=self.randrange(3)))

    def folder(self):
        return self.noise() + "".join(
            self.token() + self.noise() for _ in range(self.randint(1, 2))
        )

    def folders(self):
        start = self.choice(["/", "/", "", "./", "../", "~", "/home/", "//", "s3://", "C:/"])
        return start + "".join(self.folder() + "/" for _ in range(self.randint(1, 2)))

    def address(self):
        numbers = self.randint(190, 199), *(self.randint(100, 199) for _ in range(3))
        address = self.choice(".-").join(map(str, numbers))
        self.private.add(address)
        return address

    def location(self):
        """Something that no plain name can be mistaken for."""
        return self.fill(
            "{folders}",
            "{folders}x.pt",
            "{folders}{folder}",
            "{folder}\\{folder}",
            "https://{token}:{token}@{token}/{folder}",
            "https://{token}",
            "{token}.{token}.example",
            "{token}@{token}",
            "{token}:29500",
            "ip-{address}",
            "{address}",
        )

    def text(self):
        before, after = (self.choice(["", "load", "3"]) + self.noise() for _ in range(2))
        return f"{before} {self.location()} {after}" if self.random() < 0.7 else self.location()

    def fill(self, *templates):
        return re.sub(r"{(\w+)}", lambda m: getattr(self, m[1])(), self.choice(templates))

    def path(self, leaf):
        path = self.folders() + self.fill(*PLACES) + leaf
        return path.replace("/", "\\") if path.startswith("C:") else path

    def source(self):
        path = self.path(self.fill("{own}.py", "__init__.py"))
        around = ["<{}>", "<eval_with_key>.7 from {}:3 in f", "<frozen {}>", "cell:{}#W1"]
        other = self.choice(around).format(path)
        return self.choice([path, path, other, self.text(), f"<ipython-input-3-{self.own()}>"])

    def python_frame(self):
        return self.source(), self.fill(*FUNCTIONS, "{text}"), self.randint(1, 99)

    def native_frame(self):
        return self.path(self.fill(*BINARIES)), self.fill(*SYMBOLS, "f(lambda at {folders}x.cu:3)")

    def range(self):
        return self.fill("{text}", "{text}", "{own}", "epoch 3 of {own}")

    def label(self, number):
        """A module's name may be any text. The recorder checks the others, but a trace may lie."""
        path = self.fill("{own}.3.{own}", "layers.3.{key}", "{key}.mlp")
        other = self.choice([4, 5, 9, 10, 11])
        return forge.label(number, {1: path[:120], other: self.fill("{own}", "{key}")[:50]})

    def key(self):
        """Words with only dots between are a module's path, and cannot be told from a domain."""
        text = self.text()
        return text if re.search(r"[^\w.*\[\]<>]", text[:50]) else self.own()

    def setting(self):
        return self.fill("{text}", "{folder}", "backend:{token}", "0,GPU-{token}", "{token}:True")


def forged(job, plant):
    events = []
    for number in range(1, 13):
        file, function, line = plant.python_frame()
        qualified = plant.choice([f"{plant.own()}.{function}", plant.text()])
        binary, symbol = plant.native_frame()
        first = 2 * number
        events += [
            forge.event(forge.FRAME, forge.texts(binary, "", ""), address=first),
            forge.event(forge.SYMBOL, forge.texts(symbol), address=first),
            forge.event(
                forge.FRAME,
                forge.texts(file, function, qualified),
                flags=forge.PYTHON,
                address=first + 1,
                size=line,
            ),
            forge.event(forge.STACK, forge.v(2 * first, 2 * first + 2), address=number, b=1),
            forge.note(f"build-id:{binary}", plant.fill("00ff", "{text}")),
            forge.note(f"package:{plant.fill(*PACKAGES, '{text}')}", plant.fill(*VERSIONS)),
            forge.event(forge.RANGE, forge.texts(plant.range()), a=number % 2, b=number),
            forge.event(
                forge.ALLOC,
                address=number * MIB,
                size=MIB,
                stack=number,
                time=number,
                module=number,
            ),
        ]
    events += [forge.note(key, plant.fill(*VERSIONS)) for key in NOTES]
    events += [forge.note(f"env:{name}", plant.setting()) for name in VARIABLES]
    events += [
        forge.note("program", plant.fill("{own}", "{folders}{own}")),
        forge.note("script", plant.fill("{own}.py", "{token}.{token}.{own}", "{folder}")),
        forge.event(
            forge.DEVICE, forge.texts(plant.fill("NVIDIA {token}", "{text}"), plant.text())
        ),
        forge.event(forge.FAILURE, forge.v(0, 0, 0), size=1 << 40, stack=plant.randint(1, 12)),
    ]
    path = job.folder / f"{plant.token()}.cutrace"
    host, name = plant.host + plant.fill("", ".{token}.example"), plant.text()
    labels = [plant.label(number) for number in range(1, 13)]
    path.write_bytes(forge.trace(labels + events, host=host, job=name, rank=0))
    return path


def pickled(job, plant):
    def frames():
        symbol = plant.native_frame()[1]
        return stack((f"{plant.folders()}x.cpp", symbol, 0), plant.python_frame())

    plant.host = "node"  # a snapshot names none
    history = [entry("alloc", index, 1, frames=frames()) for index in range(12)]
    return save(job.folder / f"{plant.folder()}.pickle", [segment(*[1] * 12)], history)


def recorded(job, plant):
    """Only the recorder writes checkpoints that have ranges, and a summary."""
    plant.host = "node"
    script, plan = job.folder / f"{plant.own()}.py", job.folder / "plan.json"
    script.write_text(PROGRAM)
    plan.write_text(
        json.dumps([[make() for _ in range(12)] for make in (plant.source, plant.range)])
    )
    variables = {"PYTHONPATH": f"{ROOT}/python:{ALLOCATE.parent}", "CUTRACE_JOB": plant.token()}
    job.run(sys.executable, "-S", script, plan, TF_GPU_ALLOCATOR=plant.setting(), **variables)
    return job.out


@pytest.mark.parametrize(
    ("make", "seed"),
    [
        (make, seed)
        for make, count in [
            (forged, sample(10, 600)),
            (pickled, sample(4, 200)),
            (recorded, sample(2, 100)),
        ]
        for seed in range(count)
    ],
)
def test_no_secret_is_in_any_byte(job, make, seed):
    plant = Planter(f"{make.__name__} {seed}")
    path = make(job, plant)

    def found(*options):
        data = every_byte(bundle(path, *options, USER=plant.user)[0]).lower()
        return {secret for secret in plant.private | plant.chosen if secret.encode() in data}

    assert len(found("--no-redact") & plant.private) > 12
    assert set() < found() <= plant.chosen
    assert found("--hash-names") == set()
