import signal
import subprocess
from pathlib import Path

import pytest

pytest.register_assert_rewrite("support")

from support import parallel  # noqa: E402
from support.harness import LONG, Job  # noqa: E402
from support.reruns import Players  # noqa: E402
from support.workloads import ForkingRunner, Runner  # noqa: E402

# Under nohup or "&" these are ignored, and the programs that we signal would inherit that.
# A handler that does nothing is not inherited.
for number in (signal.SIGHUP, signal.SIGINT, signal.SIGQUIT):
    if signal.getsignal(number) == signal.SIG_IGN:
        signal.signal(number, lambda *_: None)


def pytest_configure(config):
    if hasattr(config, "workerinput"):
        parallel.join(Path(config.option.basetemp).parent)


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_protocol(item):
    with parallel.running(alone=item.get_closest_marker("alone") is not None):
        yield


@pytest.fixture
def job(tmp_path):
    return Job(tmp_path)


@pytest.fixture
def torch_job(tmp_path):
    return Job(tmp_path, "sim-torch")


@pytest.fixture(scope="session")
def run(tmp_path_factory):
    """`make test-long` starts every program in a new interpreter, as a user does."""
    settings = {"CUSIM_CAPACITY": "3G", "CUSIM_EVENT_DELAY": 3}
    if LONG:
        yield Runner(tmp_path_factory, "sim-torch", **settings)
    else:
        with ForkingRunner(tmp_path_factory, "sim-torch", **settings) as runner:
            yield runner


@pytest.fixture(scope="session")
def players(tmp_path_factory):
    with Players(tmp_path_factory.mktemp("players")) as players:
        yield players


@pytest.fixture
def in_namespaces():
    """Gives the start of a command that runs in new namespaces, or skips the test."""

    def prefix(*kinds):
        command = ["unshare", "--map-root-user", *kinds]
        if subprocess.run([*command, "true"], capture_output=True).returncode:
            pytest.skip(f"this user may not run {' '.join(command)}")
        return command

    return prefix
