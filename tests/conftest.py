import signal
import subprocess

import pytest

pytest.register_assert_rewrite("support")

from support.harness import Job  # noqa: E402
from support.reruns import Players  # noqa: E402
from support.workloads import Runner  # noqa: E402

# Under nohup or "&" these are ignored, and the programs that we signal would inherit that.
# A handler that does nothing is not inherited.
for number in (signal.SIGHUP, signal.SIGINT, signal.SIGQUIT):
    if signal.getsignal(number) == signal.SIG_IGN:
        signal.signal(number, lambda *_: None)


@pytest.fixture
def job(tmp_path):
    return Job(tmp_path)


@pytest.fixture
def torch_job(tmp_path):
    return Job(tmp_path, "sim-torch")


@pytest.fixture(scope="session")
def run(tmp_path_factory):
    return Runner(tmp_path_factory, "sim-torch", CUSIM_CAPACITY="3G", CUSIM_EVENT_DELAY=3)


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
