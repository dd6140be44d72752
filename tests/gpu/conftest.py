"""One GPU, filled by another process until only ROOM is free, so that any card runs out soon."""

import contextlib
import importlib.util
import os
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest
from support.harness import GIB, Job
from support.workloads import Runner

pytest.register_assert_rewrite("gpu.training_checks")

ROOM = 4 * GIB


def pytest_addoption(parser):
    parser.addoption("--rehearse", action="store_true", help="use the simulated device")


class FailurePrinter:
    """Prints each failure at once, since a borrowed machine may be gone before the summary."""

    def __init__(self, config):
        self.config = config

    @pytest.hookimpl(trylast=True)
    def pytest_runtest_logreport(self, report):
        if report.failed:
            writer = self.config.get_terminal_writer()
            writer.line(f"\n{report.longreprtext}")
            writer.flush()


def pytest_configure(config):
    config.pluginmanager.register(FailurePrinter(config))


def pytest_terminal_summary(terminalreporter, config):
    if config.getoption("rehearse"):
        terminalreporter.line("This was a rehearsal on the simulated device. No GPU was tested.")


@pytest.fixture(scope="session")
def rehearsal(pytestconfig):
    return pytestconfig.getoption("rehearse")


@pytest.fixture(scope="session")
def runner(rehearsal, tmp_path_factory):
    if rehearsal:
        ledger = tmp_path_factory.mktemp("device") / "ledger"
        return Runner(tmp_path_factory, "sim-torch", CUSIM_LEDGER=ledger, CUSIM_EVENT_DELAY=3)
    first = os.environ.get("CUDA_VISIBLE_DEVICES", "0").split(",")[0]
    return Runner(tmp_path_factory, "real", CUDA_VISIBLE_DEVICES=first)


class Ballast:
    def __init__(self, process):
        self.process = process

    def leave(self, room):
        """Returns how much the device then has free."""
        print(room, file=self.process.stdin, flush=True)
        return int(self.process.stdout.readline())

    @contextlib.contextmanager
    def leaving(self, room):
        try:
            yield self.leave(room)
        finally:
            self.leave(ROOM)

    def away(self):
        """For tests of causes: beside the ballast, the true cause of any OOM is the ballast."""
        return self.leaving(1 << 50)


@pytest.fixture(scope="session", autouse=True)
def ballast(runner, rehearsal, tmp_path_factory):
    job = Job(tmp_path_factory.mktemp("ballast"), runner.device)
    program = Path(__file__).with_name("programs") / "ballast.py"
    options = {"traced": False, "popen": {"stdin": subprocess.PIPE}, **runner.variables}
    with job.start(sys.executable, "-B", program, **options) as process:
        name = process.stdout.readline().strip()
        if not name or name.startswith("Simulated") != rehearsal:
            reason = f"the device is '{name}'" if name else process.stderr.read().strip()
            pytest.exit(f"no GPU to test: {reason}. `make rehearse-gpu` needs none.", returncode=1)
        ballast = Ballast(process)
        if (free := ballast.leave(ROOM)) < ROOM * 0.9:
            pytest.exit(f"{name} has {free} bytes free, and the tests need {ROOM}", returncode=1)
        yield ballast


@pytest.fixture(scope="session")
def need():
    """Skips a test whose package is missing. Importing it here could take the GPU's memory."""

    def check(package):
        if not importlib.util.find_spec(package):
            pytest.skip(f"{package} is not installed")

    return check


@pytest.fixture(scope="session")
def run(runner):
    if not importlib.util.find_spec("torch").origin:
        pytest.fail(f"PyTorch is not installed for {sys.executable}", pytrace=False)
    return runner


@pytest.fixture(scope="session")
def triton_cache(need, tmp_path_factory):
    """Settings for torch.compile. Triton builds a small C module before its first kernel."""
    need("triton")
    has_compiler = os.environ.get("CC") or shutil.which("gcc") or shutil.which("clang")
    if not has_compiler or not Path(sysconfig.get_path("include"), "Python.h").exists():
        pytest.skip("Triton needs a C compiler and Python's headers")
    cache = tmp_path_factory.mktemp("compiled") / "cache"
    return {"TORCHINDUCTOR_CACHE_DIR": cache / "inductor", "TRITON_HOME": cache}
