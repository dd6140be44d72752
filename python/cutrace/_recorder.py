"""Finds the recorder and the CLI, and loads the recorder into a process that has no preload."""

from __future__ import annotations

import ctypes
import os
import time
from pathlib import Path

IMPORTED_AT = time.time()

_LIBRARY = "libcutrace.so"

_RESTART = (
    "Restart the kernel or the program, and start cutrace before anything imports PyTorch or "
    "uses the GPU."
)
_USE_PRELOAD = "Start Python or Jupyter with cutrace run instead."

# By the values of enum late_start in the recorder.
_REFUSALS = {
    1: f"PyTorch is imported already, so its tensors cannot be seen. {_RESTART}",
    2: f"CUDA is in use already, so the driver's memory cannot be seen. {_RESTART}",
    3: f"With this C library the recorder cannot join a running process. {_USE_PRELOAD}",
}

# Its names are those of the global scope, which a library joins when the recorder is started.
process = ctypes.CDLL(None)


class NotStarted(Exception):
    """Its text says why, and what to do."""


def is_loaded() -> bool:
    return hasattr(process, "cutrace_mark")


def find_cli() -> Path | None:
    """The one that came with this module, since a kernel's PATH is often another environment's."""
    folders = Path(__file__).resolve().parents
    places = [folders[1] / "bin"]  # pip install --target
    if folders[1].name == "python" and len(folders) > 2:
        places.append(folders[2] / "build")  # a checkout
    if len(folders) > 4 and folders[3].name in ("lib", "lib64", "share"):
        places.append(folders[4] / "bin")  # pip, the tarball and make install
    programs = (Path(place, "cutrace") for place in [*map(str, places), *os.get_exec_path()])
    return next((program.resolve() for program in programs if os.path.isfile(program)), None)


def _find_library() -> Path:
    cli = find_cli()
    places = [cli.parent, cli.parent.parent / "lib", cli.parent.parent / "libexec"] if cli else []
    for place in places:
        if (place / _LIBRARY).is_file():
            return place / _LIBRARY
    raise NotStarted(f"{_LIBRARY} was not found. Install cutrace with pip, or put it on PATH.")


def _path_from(function_name: str) -> str | None:
    function = getattr(process, function_name, None)
    if function is None:
        return None
    function.restype = ctypes.c_char_p
    path = function()
    return os.fsdecode(path) if path else None


def folder() -> str | None:
    return _path_from("cutrace_python_folder")


def current_trace() -> str | None:
    """This process's trace, with all that has happened so far."""
    return _path_from("cutrace_python_trace")


def _prepend(variable: str, value: str) -> None:
    os.environ[variable] = ":".join(filter(None, [value, os.environ.get(variable)]))


def _preload_in_children(library: Path) -> None:
    """As `cutrace run` does, or the ranks of mp.spawn and of !torchrun would go unrecorded."""
    if " " in str(library):  # which separates names in LD_PRELOAD
        _prepend("LD_LIBRARY_PATH", str(library.parent))
        _prepend("LD_PRELOAD", _LIBRARY)
    else:
        _prepend("LD_PRELOAD", str(library))
    os.environ["CUTRACE_DIR"] = folder() or ""


def _start(library: ctypes.CDLL) -> None:
    refusal = library.cutrace_python_start()
    if refusal:
        raise NotStarted(_REFUSALS[refusal])


def load() -> None:
    """Makes this process, and those that it starts, as they would be under `cutrace run`."""
    if hasattr(process, "cutrace_python_start"):
        _start(process)
        return
    if is_loaded():  # the preload is of an earlier release
        return
    path = _find_library()
    if set(":;") & set(str(path)):
        raise NotStarted(f"The loader cannot take a path with a colon or a semicolon: {path}")
    try:
        library = ctypes.CDLL(str(path), ctypes.RTLD_LOCAL)
    except OSError as error:
        raise NotStarted(f"{error}. {_USE_PRELOAD}") from None
    if not hasattr(library, "cutrace_python_start"):
        raise NotStarted(f"{path} is of an earlier release. Install this one in its place.")
    _start(library)
    _preload_in_children(path)
