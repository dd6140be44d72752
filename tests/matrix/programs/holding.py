"""The scene of tests/programs/pytorch/holders.py, at an OOM and at a dump."""

import scene
from holders import kinds

scene.run_named({"oom": kinds, "dump": lambda: kinds(is_dump=True)})
