"""Optional marks for a program traced by cutrace. Without the preload they do nothing."""

from __future__ import annotations

import contextlib
import ctypes
import sys
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from collections.abc import Iterator

__all__ = ["dump", "is_preloaded", "named_range", "step"]

# The values of enum cutrace_mark_kind in cutrace.h.
_STEP, _RANGE_PUSH, _RANGE_POP, _DUMP = 1, 2, 3, 4

_recorder = getattr(ctypes.CDLL(None), "cutrace_mark", None)
# The same function, called without releasing the GIL, which the search for holders needs.
_recorder_with_gil = getattr(ctypes.PyDLL(None), "cutrace_mark", None)


def _is_compiling() -> bool:
    """torch.compile cannot trace a foreign call, and would fail or split its graph at one."""
    if "torch.compiler" not in sys.modules:
        return False
    compiler = sys.modules["torch.compiler"]
    return hasattr(compiler, "is_compiling") and bool(compiler.is_compiling())


def _send(mark: int, name: str = "") -> None:
    recorder = _recorder_with_gil if mark == _DUMP else _recorder
    if not _is_compiling() and recorder is not None:
        recorder(mark, name.encode(errors="backslashreplace"))


def is_preloaded() -> bool:
    """Whether libcutrace.so is loaded in this process."""
    return _recorder is not None


def step() -> None:
    """Begins the next step. The first call begins step 1."""
    _send(_STEP)


@contextlib.contextmanager
def named_range(name: str) -> Iterator[None]:
    """Names a stretch of this thread's work, as a `with` block or a decorator."""
    _send(_RANGE_PUSH, name)
    try:
        yield
    finally:
        _send(_RANGE_POP)


def dump() -> None:
    """Saves a report of what is alive now, and what holds it, beside the trace.

    It waits at most three seconds for the holders, and two for the report.
    """
    _send(_DUMP)
