"""Optional marks for a program traced by cutrace. Without the preload they do nothing."""

from __future__ import annotations

import contextlib
import ctypes
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from collections.abc import Iterator

__all__ = ["dump", "is_preloaded", "named_range", "step"]

# The values of enum cutrace_mark_kind in cutrace.h.
_STEP, _RANGE_PUSH, _RANGE_POP, _DUMP = 1, 2, 3, 4

_recorder = getattr(ctypes.CDLL(None), "cutrace_mark", None)


def _send(mark: int, name: bytes = b"") -> None:
    if _recorder is not None:
        _recorder(mark, name)


def is_preloaded() -> bool:
    """Whether libcutrace.so is loaded in this process."""
    return _recorder is not None


def step() -> None:
    """Begins the next step. The first call begins step 1."""
    _send(_STEP)


@contextlib.contextmanager
def named_range(name: str) -> Iterator[None]:
    """Names a stretch of this thread's work, as a `with` block or a decorator."""
    _send(_RANGE_PUSH, name.encode(errors="backslashreplace"))
    try:
        yield
    finally:
        _send(_RANGE_POP)


def dump() -> None:
    """Saves a report of what is alive now beside the trace, waiting at most two seconds."""
    _send(_DUMP)
