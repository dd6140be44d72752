"""Starts cutrace's recorder from inside Python, shows its report, and marks steps and ranges.

The marks do nothing while the recorder is not loaded.
"""

from __future__ import annotations

import contextlib
import ctypes
import sys
from typing import TYPE_CHECKING

from cutrace import _notebook, _recorder

if TYPE_CHECKING:
    import os
    from collections.abc import Iterator

__all__ = ["dump", "is_preloaded", "named_range", "report", "start", "step"]

# The values of enum cutrace_mark_kind in cutrace.h.
_STEP, _RANGE_PUSH, _RANGE_POP, _DUMP = 1, 2, 3, 4

_mark = getattr(_recorder.process, "cutrace_mark", None)


def _is_compiling() -> bool:
    """torch.compile cannot trace a foreign call, and would fail or split its graph at one."""
    if "torch.compiler" not in sys.modules:
        return False
    compiler = sys.modules["torch.compiler"]
    return hasattr(compiler, "is_compiling") and bool(compiler.is_compiling())


def _send(mark: int, name: str = "") -> None:
    if not _is_compiling() and _mark is not None:
        # PyDLL keeps the GIL, which the search for holders needs.
        send = ctypes.PyDLL(None).cutrace_mark if mark == _DUMP else _mark
        send(mark, name.encode(errors="backslashreplace"))


def start() -> bool:
    """Turns the recorder on, here and in the processes that this one starts from now on.

    Call it before PyTorch is imported and before anything uses CUDA. If that is too late, it says
    so on stderr, records nothing, and returns False. Calling it again is harmless.
    """
    global _mark
    try:
        _recorder.load()
    except _recorder.NotStarted as reason:
        print(f"cutrace: nothing is recorded. {reason}", file=sys.stderr, flush=True)
        return False
    _mark = _recorder.process.cutrace_mark
    _notebook.keep_cell_numbers()
    shell = _notebook.kernel_shell()
    if shell:
        _notebook.show_lines_in_cells(shell)
    return True


def load_ipython_extension(shell: object) -> None:
    """What `%load_ext cutrace` calls."""
    start()


def report(path: str | os.PathLike[str] | None = None, *, at: str | float | None = None) -> None:
    """Shows the page in a notebook, and prints the text report anywhere else.

    It is of this process's last OOM, or else of its peak. `path` is anything that `cutrace report`
    opens, and `at` is "oom", "peak", "end" or a time in seconds.
    """
    from cutrace import _report  # only here, so that a job that sets marks imports little

    _report.show(path, at)


def is_preloaded() -> bool:
    """Whether libcutrace.so is loaded in this process, by LD_PRELOAD or by start()."""
    return _mark is not None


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
