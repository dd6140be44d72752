"""The checkout's `cutrace` module, for programs that the fork server runs with no PYTHONPATH."""

import importlib
import sys
from pathlib import Path

sys.path.append(str(Path(__file__).resolve().parents[3] / "python"))
cutrace = importlib.import_module("cutrace")
