"""The checkout's `cutrace` module, for programs that the fork server runs with no PYTHONPATH."""

import importlib.util
import sys
from pathlib import Path

SOURCE = Path(__file__).resolve().parents[3] / "python/cutrace/__init__.py"

specification = importlib.util.spec_from_file_location("cutrace", SOURCE)
cutrace = importlib.util.module_from_spec(specification)
sys.modules["cutrace"] = cutrace
specification.loader.exec_module(cutrace)
