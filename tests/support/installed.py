"""Uses an installed cutrace as a user would, on a machine where the checkout is not to be found."""

import json
import os
import shutil
import subprocess
import sys

from support.harness import BUILD, MIB, ROOT, SIM_RUN, clean_environment

PLAIN_PATH = "/usr/bin:/bin"

# tests/demo.c works in hundredths of the free memory. It holds 12 x 2 for the weights, keeps 7 more
# each step, and fails in the ninth, when 18 no longer fit.
UNIT = 10 * MIB
CAPACITY, WEIGHTS, ACTIVATIONS, WORKSPACE = 100 * UNIT, 24 * UNIT, 9 * 7 * UNIT, 18 * UNIT
DEVICE = {"CUSIM_CAPACITY": str(CAPACITY), "CUSIM_CONTEXT": "0"}

# The marks' module, and a job that sees which of our files are loaded into it.
MARKS = """
import ctypes, cutrace
cuda = ctypes.CDLL("libcudart.so.13")
cutrace.step()
with cutrace.named_range("installed"):
    assert cuda.cudaMalloc(ctypes.byref(ctypes.c_void_p()), 4096) == 0
print(*{line.split(None, 5)[-1] for line in open("/proc/self/maps") if ".so" in line}, sep="")
"""

# A step holds ten outputs in a list, each of 2 MiB for a row of its batch.
TORCH_JOB = """
import sys
if sys.argv[2:] == ["start"]:
    import cutrace
    cutrace.start()
import torch
layer, rows = torch.nn.Linear(16, 1 << 19, bias=False, device="cuda"), int(sys.argv[1])
for _ in range(20):
    outputs = []
    for _ in range(10):
        outputs.append(layer(torch.zeros(rows, 16, device="cuda")))
    sum(output.sum() for output in outputs).backward()
"""


def run(*command, status=0, cwd=None, **variables):
    """Gives the result with `said`, which is both its streams."""
    outer = {k: v for k, v in clean_environment().items() if not k.startswith(("MAKE", "MFLAGS"))}
    environment = outer | {name: str(value) for name, value in variables.items()}
    result = subprocess.run(
        [*map(str, command)], cwd=cwd, env=environment, capture_output=True, text=True
    )
    result.said = result.stdout + result.stderr
    assert status is None or result.returncode == status, result.said
    return result


def make(*arguments, prefix=(), **options):
    return run(*prefix, "make", "-s", "-C", ROOT, f"BUILD={BUILD}", *arguments, **options)


def pip(*arguments, python=sys.executable, **options):
    return run(
        python, "-m", "pip", "--disable-pip-version-check", "--isolated", *arguments, **options
    )


def new_venv(folder):
    """It has no pip of its own, which would take seconds to install."""
    run(sys.executable, "-m", "venv", "--without-pip", folder)
    return folder


def pip_in(venv, *arguments, **options):
    return pip("--python", venv / "bin/python", *arguments, **options)


def files_under(folder):
    return {str(path.relative_to(folder)) for path in folder.rglob("*") if not path.is_dir()}


def copy_demo(build, folder):
    folder.mkdir(exist_ok=True)
    for file in [build / "demo", *(build / "sim").glob("lib*.so.*")]:
        shutil.copy(file, folder)


def assert_is_the_demos_report(text):
    (process,) = json.loads(text)["processes"]
    oom, held = process["oom"], {}
    for site in oom["sites"]:
        function = site["stack"][0]["function"]
        held[function] = held.get(function, 0) + site["bytes"]
    assert (process["exact"], process["simulated"]) == (True, True), process["notes"]
    assert held == {"load_weights": WEIGHTS, "forward": ACTIVATIONS}
    assert oom["requested_bytes"] == WORKSPACE
    assert [frame["function"] for frame in oom["stack"][:2]] == ["backward", "main"]


class Elsewhere:
    """A folder with the demo and its device. Its scripts run with empty folders mounted over the
    checkout and the build, and with only the system's programs and `bin` on PATH."""

    def __init__(self, folder, namespaces):
        self.folder, self.namespaces = folder, namespaces
        copy_demo(BUILD, folder)

    def shell(self, script, bin, status=0, **variables):
        hide = 'mount -t tmpfs none "$1" && mount -t tmpfs none "$2" && exec bash -ec "$3"'
        settings = DEVICE | {"PATH": f"{bin}:{PLAIN_PATH}", "LD_LIBRARY_PATH": self.folder}
        command = *self.namespaces, "sh", "-c", hide, "sh", BUILD, ROOT, script
        return run(*command, status=status, cwd=self.folder, **settings | variables)

    def assert_records(self, bin, start="cutrace run --", **variables):
        shutil.rmtree(self.folder / "cutrace-out", ignore_errors=True)
        failed = self.shell(f"{start} ./demo", bin, status=1, **variables)
        assert "asked for 180.00 MiB" in failed.stderr
        assert "load_weights" in self.shell("cutrace report", bin).stdout
        assert_is_the_demos_report(self.shell("cutrace report --json", bin).stdout)

    def assert_explains_pytorch(self, bin, modules):
        """From an OOM and its holders to a size that fits, and a start from inside Python."""
        shutil.copytree(BUILD / "sim", self.folder / "sim", dirs_exist_ok=True)
        shutil.copy(SIM_RUN, self.folder / "simulate")
        (self.folder / "train.py").write_text(TORCH_JOB)
        python = f"{os.environ['CUTRACE_TEST_TORCH']}/bin/python train.py"
        settings = {"CUSIM_BUILD": self.folder, "PYTHONPATH": modules, "CUTRACE_DIR": "torch"}

        def simulate(command, bin=bin, status=0):
            return self.shell(f"./simulate --torch {command}", bin, status, **settings)

        simulate(f"cutrace run -- {python} 64", status=1)
        assert "by outputs" in simulate("cutrace report").stdout
        answer = json.loads(simulate(f"cutrace fit --json -- {python} {{}}").stdout)
        assert 32 <= (largest := answer["largest"]) < CAPACITY / (20 * MIB)
        simulate(f"{python} {largest}")
        started = simulate(f"{python} 64 start", bin="/nowhere", status=1)
        assert "asked for 128.00 MiB for float32[64,524288]" in started.stderr

    def assert_pip_installed(self, venv):
        assert (venv / "bin/cutrace").read_bytes().startswith(b"\x7fELF")
        self.assert_records(venv / "bin")
        self.assert_records(venv / "bin", "LD_PRELOAD=$(cutrace lib-path)")
        script = 'cutrace run --dir marks -- python -c "$MARKS"'
        loaded = self.shell(script, venv / "bin", MARKS=MARKS).stdout.splitlines()
        assert {path for path in loaded if path.startswith(str(venv))} == {
            str(venv / "libexec/libcutrace.so"),
            str(venv / "libexec/cutrace/libunwind.so.8"),
        }
        assert "installed" in self.shell("cutrace report marks", venv / "bin").stdout
        self.assert_explains_pytorch(venv / "bin", next(venv.glob("lib/python*/site-packages")))
