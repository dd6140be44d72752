"""Runs `cutrace report` for the process that asks."""

from __future__ import annotations

import os
import subprocess
import sys
from pathlib import Path

from cutrace import _notebook, _recorder


def _say(text: str) -> None:
    print(f"cutrace: {text}", file=sys.stderr, flush=True)


def _default_path() -> str | None:
    """A process that only starts others has no trace. An old job's is no answer to this one."""
    own, folder = _recorder.current_trace(), _recorder.folder()
    if own or not folder:
        return own
    traces = Path(folder).glob("*.cutrace")
    return (
        folder if any(trace.stat().st_mtime >= _recorder.IMPORTED_AT for trace in traces) else None
    )


def _run(cli: Path, *arguments: str) -> str | None:
    result = subprocess.run(
        [cli, "report", *arguments],
        stdin=subprocess.DEVNULL,
        capture_output=True,
        encoding="utf-8",
        errors="replace",
    )
    sys.stderr.write(result.stderr)
    return result.stdout or None


def show(path: str | os.PathLike[str] | None, at: str | float | None) -> None:
    cli = _recorder.find_cli()
    chosen = os.path.abspath(os.path.expanduser(path)) if path else _default_path()
    if not cli:
        _say("the cutrace command was not found. Install cutrace with pip, or put it on PATH.")
    elif not chosen and not _recorder.is_loaded():
        _say("nothing is recorded here. Call cutrace.start() before PyTorch is imported.")
    elif not chosen:
        _say("there is no trace yet. It begins with the first allocation on a GPU.")
    else:
        arguments = [chosen] if at is None else [chosen, f"--at={at}"]
        text = _run(cli, *arguments)
        page = text and _notebook.kernel_shell() and _run(cli, *arguments, "--html=-")
        if text and page:
            _notebook.show_page(page, text)
        elif text:
            print(text, end="", flush=True)
