"""Records the scenes and public programs whose recordings are missing or stale: `make record`."""

import struct
import sys
from pathlib import Path

from core.causes.proofs import flaws
from core.causes.public_cases import CASES
from core.causes.scene import SceneRunner
from core.causes.table import SCENES
from support.harness import cutrace
from support.recordings import is_fresh, pack

TAIL_INDEX = 2048


def cut_unused_tails(folder):
    """A process that did not exit cleanly leaves old events past the end of its trace's tail.
    No reader looks at them, and they would take as much room as all the rest."""
    before = cutrace("report", folder, "--json").stdout
    for trace in folder.glob("*.cutrace"):
        data = trace.read_bytes()
        offset, size = struct.unpack_from("<QQ", data, TAIL_INDEX)
        if offset:
            trace.write_bytes(data[: offset + size])
    assert cutrace("report", folder, "--json").stdout == before, folder


def keep(run, folder):
    cut_unused_tails(folder)
    pack(run.archive, [*folder.glob("*.cutrace"), *folder.glob("*.json")], run.recipe())
    print(f"{run.name}: {run.archive.stat().st_size >> 10} KiB", flush=True)


def stale(runs):
    return [run for run in runs if not is_fresh(run.archive, run.recipe())]


def main():
    failed = False
    with SceneRunner(Path("scenes").resolve()) as runner:
        for scene in stale(SCENES):
            outcome = runner.outcome(scene)
            if found := list(flaws(outcome)):
                print(f"{scene.name} is not recorded", *found, sep="; ", file=sys.stderr)
                failed = True
            else:
                keep(scene, outcome.folder)
    for case in stale(CASES.values()):
        keep(case, case.run(Path(case.name).resolve()))
    return failed


if __name__ == "__main__":
    sys.exit(main())
