"""The build backend (PEP 517), and the writer of the portable wheel.

The CLI goes in as a script, so that pip installs the binary itself. The rest of what `make install`
lays out goes in as data, which pip puts beside the scripts' folder.

usage: backend.py TREE FOLDER PLATFORM...
"""

from __future__ import annotations

import base64
import hashlib
import os
import platform
import re
import shutil
import stat
import subprocess
import sys
import tarfile
import tempfile
import zipfile
from pathlib import Path

METADATA = """\
Metadata-Version: 2.1
Name: cutrace
Version: {version}
Summary: A flight recorder for GPU memory
License: MIT; the libraries that it carries have their own notices
Classifier: Environment :: GPU :: NVIDIA CUDA
Classifier: Operating System :: POSIX :: Linux
Requires-Python: >=3.7
Description-Content-Type: text/markdown

{readme}"""

# A folder of the installed tree, and where it goes in the wheel. The first match counts.
PLACES = [
    ("bin/", "{name}.data/scripts/"),
    ("share/cutrace/python/", ""),
    ("share/licenses/cutrace/", "{name}.dist-info/licenses/"),
    ("", "{name}.data/data/"),
]


def version() -> str:
    header = Path("include/cutrace.h").read_text("utf-8")
    return str(re.findall(r'define CUTRACE_VERSION "(.+)"', header)[0])


def metadata() -> bytes:
    return METADATA.format(version=version(), readme=Path("README.md").read_text("utf-8")).encode()


def place_in_wheel(path: str, name: str) -> str:
    folder, place = next(row for row in PLACES if path.startswith(row[0]))
    return place.format(name=name) + path[len(folder) :]


def record_line(path: str, content: bytes) -> str:
    digest = base64.urlsafe_b64encode(hashlib.sha256(content).digest()).rstrip(b"=").decode()
    return f"{path},sha256={digest},{len(content)}\n"


def write_wheel(tree: Path, folder: Path, platforms: list[str]) -> Path:
    name = f"cutrace-{version()}"
    files = {
        place_in_wheel(path.relative_to(tree).as_posix(), name): path.read_bytes()
        for path in sorted(tree.rglob("*"))
        if path.is_file()
    }
    tags = "".join(f"Tag: py3-none-{tag}\n" for tag in platforms)
    files[f"{name}.dist-info/METADATA"] = metadata()
    files[f"{name}.dist-info/WHEEL"] = (
        f"Wheel-Version: 1.0\nGenerator: cutrace\nRoot-Is-Purelib: false\n{tags}".encode()
    )
    record = f"{name}.dist-info/RECORD"
    lines = [record_line(path, content) for path, content in files.items()]
    files[record] = "".join([*lines, f"{record},,\n"]).encode()

    folder.mkdir(parents=True, exist_ok=True)
    wheel = folder / f"{name}-py3-none-{'.'.join(sorted(platforms))}.whl"
    draft = wheel.with_suffix(".part")
    with zipfile.ZipFile(draft, "w") as archive:
        for path, content in files.items():
            entry = zipfile.ZipInfo(path)
            mode = 0o755 if content.startswith(b"\x7fELF") else 0o644
            entry.external_attr = (stat.S_IFREG | mode) << 16
            archive.writestr(entry, content, zipfile.ZIP_DEFLATED)
    draft.replace(wheel)
    return wheel


def run(*command: str) -> None:
    """pip was asked for one package, so the build names what it lacks and installs nothing."""
    environment = {"OPTIMIZE": "-O2", **os.environ, "INSTALL_PACKAGES": "no"}
    if subprocess.run(command, env=environment).returncode:
        sys.exit("cutrace was not built; the lines above say why.")


def build_wheel(
    wheel_directory: str, config_settings: object = None, metadata_directory: str | None = None
) -> str:
    """Builds for this machine alone, with its own libraries."""
    if sys.platform != "linux":
        sys.exit("cutrace runs on Linux only.")
    run("scripts/install-packages", "build")
    jobs = min(len(os.sched_getaffinity(0)), 16)
    with tempfile.TemporaryDirectory() as tree:
        layout = f"DESTDIR={tree}", "PREFIX=/", "LIB=libexec"
        run("make", f"-j{jobs}", "BUILD=build/pip", "install", *layout)
        return write_wheel(Path(tree), Path(wheel_directory), [f"linux_{platform.machine()}"]).name


def build_sdist(sdist_directory: str, config_settings: object = None) -> str:
    """Packs the files that git tracks."""
    name = f"cutrace-{version()}"
    tracked = subprocess.check_output(["git", "ls-files", "-z"]).split(b"\0")[:-1]
    with tempfile.TemporaryDirectory() as scratch:
        Path(scratch, "PKG-INFO").write_bytes(metadata())
        with tarfile.open(Path(scratch, "draft"), "w:gz", format=tarfile.PAX_FORMAT) as archive:
            archive.add(Path(scratch, "PKG-INFO"), f"{name}/PKG-INFO")
            for path in map(os.fsdecode, tracked):
                archive.add(path, f"{name}/{path}")
        shutil.move(f"{scratch}/draft", Path(sdist_directory, f"{name}.tar.gz"))
    return f"{name}.tar.gz"


if __name__ == "__main__":
    print(write_wheel(Path(sys.argv[1]), Path(sys.argv[2]), sys.argv[3:]))
