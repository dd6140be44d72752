"""Shows the recorder's lines and the page in a notebook's cells."""

from __future__ import annotations

import ctypes
import html
import io
import sys
from typing import Any

from cutrace._recorder import process

_PAGE_HEIGHT = 760


def _shell() -> Any:
    ipython = sys.modules.get("IPython")
    return ipython.get_ipython() if ipython else None


def kernel_shell() -> Any:
    """IPython's shell, if this process is a notebook's kernel; otherwise None."""
    return _shell() if hasattr(_shell(), "kernel") else None


def keep_cell_numbers() -> None:
    """The recorder reads them where IPython keeps them from release 8. Colab has release 7."""
    compiler = getattr(_shell(), "compile", None)
    if compiler is None or hasattr(compiler, "_filename_map"):
        return
    compiler._filename_map = {}
    cache = compiler.cache

    def cache_with_number(code: str, number: int = 0, *more: Any, **named: Any) -> Any:
        file = cache(code, number, *more, **named)
        compiler._filename_map[file] = number
        return file

    compiler.cache = cache_with_number


def _take_lines() -> str:
    chunk = ctypes.create_string_buffer(1 << 16)
    take = process.cutrace_python_take_lines
    take.argtypes, take.restype = [ctypes.c_char_p, ctypes.c_size_t], ctypes.c_size_t
    taken = b""
    while True:
        size = take(chunk, len(chunk))
        if not size:
            return taken.decode(errors="replace")
        taken += chunk.raw[:size]


def _after_cell(result: Any) -> None:
    has_failed = result is not None and not result.success
    process.cutrace_python_end_cell(has_failed)
    # %%capture runs its body as a cell of its own. The traceback gets past it, so the verdict waits
    # for the end of the cell around it.
    if has_failed and isinstance(sys.stderr, io.StringIO):
        return
    lines = _take_lines()
    if lines:
        print(lines, end="", file=sys.stderr, flush=True)


def show_lines_in_cells(shell: Any) -> None:
    """Colab shows nothing that C code writes, and Jupyter puts it above a long traceback."""
    can_hold = hasattr(process, "cutrace_python_hold_lines")
    if can_hold and _after_cell not in shell.events.callbacks["post_run_cell"]:
        shell.events.register("post_run_cell", _after_cell)
        process.cutrace_python_hold_lines(True)


def show_page(page: str, text: str) -> None:
    """The frame keeps the page's script and styles apart from the notebook's."""
    frame = (
        f'<iframe sandbox="allow-scripts" title="cutrace report" srcdoc="{html.escape(page)}" '
        f'style="width: 100%; height: {_PAGE_HEIGHT}px; border: 0"></iframe>'
    )
    sys.modules["IPython"].display.display({"text/html": frame, "text/plain": text}, raw=True)
