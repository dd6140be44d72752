"""A failure on a GPU that other processes share."""

import sys

from support.harness import ALLOCATE, MIB

CONTEXT = 300 * MIB


def fail_beside(job, neighbours, own, fails_with=999999, **settings):
    """Fails while holding `own` MiB, beside other processes that hold theirs."""
    others = [
        job.start(
            sys.executable, ALLOCATE, f"hold={size}", f"touch={size}", "wait=done", traced=False
        )
        for size in neighbours
    ]
    try:
        for size in neighbours:
            job.wait_for(str(size))
        result = job.run(sys.executable, ALLOCATE, f"hold={own}", f"hold={fails_with}", **settings)
        (job.folder / "stderr").write_text(result.stderr)
    finally:
        (job.folder / "done").touch()
        for other in others:
            other.communicate()
    return job.process()["oom"]


def balance(oom):
    return oom["untraced_bytes"], oom["other_processes_bytes"], oom["unexplained_bytes"]
