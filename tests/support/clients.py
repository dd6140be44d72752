"""The virtual environment of requirements-clients.txt."""

import os
from pathlib import Path

import pytest


def clients_environment():
    folder = os.environ.get("CUTRACE_TEST_CLIENTS")
    if not folder:
        pytest.skip("needs tests/requirements-clients.txt, which `make test-torch` installs")
    return Path(folder)
