"""What the programs here need beside tests/programs/pytorch/probe.py, which is on their path.

They keep to what Python 3.7 and PyTorch 1.9 have.
"""

import gc
import json
import sys
import traceback

import static_runtime


def note(name, **facts):
    print(json.dumps({"name": name, **facts}), flush=True)


def here(name, value):
    """Notes the caller's stack, and hands back `value`."""
    frames = reversed(traceback.extract_stack()[:-1])
    note(name, stack=[(frame.name, frame.filename, frame.lineno) for frame in frames])
    return value


def run_named(scenes):
    """Runs the function that the command line names."""
    gc.disable()
    static_runtime.redirect()
    scenes[sys.argv[1]]()
