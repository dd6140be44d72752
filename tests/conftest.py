import subprocess

import pytest
from harness import Job


@pytest.fixture
def job(tmp_path):
    return Job(tmp_path)


@pytest.fixture
def torch_job(tmp_path):
    return Job(tmp_path, "sim-torch")


@pytest.fixture
def in_namespaces():
    """Gives the start of a command that runs in new namespaces, or skips the test."""

    def prefix(*kinds):
        command = ["unshare", "--map-root-user", *kinds]
        if subprocess.run([*command, "true"], capture_output=True).returncode:
            pytest.skip(f"this user may not run {' '.join(command)}")
        return command

    return prefix
