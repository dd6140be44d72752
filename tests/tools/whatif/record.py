"""Runs the tests that use recordings, and records with PyTorch each run that they ask for and that
is missing. Delete an archive in tests/recorded/whatif to record all of it again."""

import os
import sys
from pathlib import Path

import pytest

os.environ["CUTRACE_TEST_WHATIF"] = "record"
files = [str(Path(__file__).with_name(f"test_{name}.py")) for name in ("scenes", "workloads")]
sys.exit(pytest.main(["-q", "-p", "no:cacheprovider", "--basetemp=runs", *files]))
