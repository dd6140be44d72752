"""Lets a test have the machine to itself, while pytest-xdist runs the others side by side.

Each test holds a shared lock, and one that needs quiet holds it exclusively. A second lock, the
gate, keeps new tests from starting while that one waits.
"""

import contextlib
import fcntl

locks = {}


def join(folder):
    """Each worker calls this with the same folder. With no workers, nothing here waits."""
    locks.update({name: (folder / f"{name}.lock").open("w") for name in ("gate", "machine")})


def hold(mode):
    if not locks:
        return
    fcntl.flock(locks["machine"], fcntl.LOCK_UN)  # or whoever has the gate would wait for us
    if mode != fcntl.LOCK_UN:
        fcntl.flock(locks["gate"], fcntl.LOCK_EX)
        fcntl.flock(locks["machine"], mode)
        fcntl.flock(locks["gate"], fcntl.LOCK_UN)


@contextlib.contextmanager
def running(alone):
    hold(fcntl.LOCK_EX if alone else fcntl.LOCK_SH)
    try:
        yield
    finally:
        hold(fcntl.LOCK_UN)


def finish_alone():
    """Waits for the other workers' tests to end. No new one starts until this test is over."""
    hold(fcntl.LOCK_EX)
