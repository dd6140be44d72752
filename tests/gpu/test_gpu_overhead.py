"""Prints what recording costs. The figures have targets, but only a lost event fails the test."""

import os
import subprocess
import sys

from support.harness import ROOT


def test_the_benchmark_records_every_event(run, rehearsal, ballast, tmp_path, capsys):
    settings = {
        "PYTHONPATH": str(ROOT / "tests"),
        "CUTRACE_BENCH_DIR": str(tmp_path),
        "CUTRACE_BENCH_GPU": str(int(not rehearsal)),
        "CUDA_VISIBLE_DEVICES": run.variables.get("CUDA_VISIBLE_DEVICES", "0"),
    }
    command = [sys.executable, "-B", ROOT / "tests/bench/bench.py", "brief"]
    with ballast.away(), capsys.disabled():
        print()
        assert subprocess.run(command, env=os.environ | settings).returncode == 0
