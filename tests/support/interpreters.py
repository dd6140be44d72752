"""Finds the CPython builds on this machine, and runs the programs in programs/python on them."""

import functools
import os
import shutil
import subprocess
from pathlib import Path

import pytest

from support.harness import LONG, PROGRAMS, TESTS

SCRIPTS = TESTS / "programs/python"
READER = PROGRAMS / "python_reader.so"
VERSIONS = (SCRIPTS / "versions.txt").read_text().split()

# Set where `make pythons` has run, so that a missing version cannot pass as a skip.
REQUIRED = os.environ.get("CUTRACE_TEST_ALL_PYTHONS") == "1"

IDENTIFY = """
import ctypes, sys
print("%d.%d%s" % (sys.version_info[:2] + (getattr(sys, "abiflags", "").replace("m", ""),)))
print(sys.executable)
"""


def candidates(version):
    home, name = Path.home(), f"python{version}"
    cache = Path(os.environ.get("CUTRACE_TEST_CACHE", home / ".cache/cutrace"))
    pyenv = Path(os.environ.get("PYENV_ROOT", home / ".pyenv"))
    yield cache / f"python-{version}/bin/{name}"
    yield from sorted(pyenv.glob(f"versions/*/bin/{name}"))
    for folder in os.get_exec_path():
        if Path(folder) != pyenv / "shims" and shutil.which(name, path=folder):
            yield Path(folder, name)


@functools.cache
def installed(version):
    """Every working build of `version`, such as 3.13t."""
    found = {}
    for path in filter(Path.exists, candidates(version)):
        answer = subprocess.run([path, "-c", IDENTIFY], capture_output=True, text=True, timeout=120)
        if answer.returncode == 0 and answer.stdout.startswith(version + "\n"):
            found[Path(answer.stdout.splitlines()[1]).resolve()] = None
    return list(found)


def builds(version, every=LONG):
    """The first build of `version`, or all of them. Skips the test if there is none."""
    found = installed(version)
    if not found:
        give_up = pytest.fail if REQUIRED and version in VERSIONS else pytest.skip
        hint = "; `make pythons` fetches it" if version in VERSIONS else ""
        give_up(f"Python {version} is not installed{hint}")
    return found if every else found[:1]


def minor(version):
    return int(version.split(".")[1].rstrip("td"))


def each_version(since=7):
    """With the debug build that Debian's python3-dbg installs, where there is one."""
    debug = [f"{version}d" for version in VERSIONS if shutil.which(f"python{version}d")]
    return pytest.mark.parametrize("version", [v for v in VERSIONS + debug if minor(v) >= since])


def command(python, script, *arguments):
    return [python, "-B", "-E", "-s", SCRIPTS / script, *arguments]
