"""A pytest plugin that runs the C scenarios on aarch64 under qemu-user, or on glibc 2.17."""

import os
import re
import sys
import tempfile
from pathlib import Path

import pytest
from support import harness

TARGET = os.environ["CUTRACE_TEST_TARGET"]
GUEST_PYTHON = Path(os.environ["CUTRACE_TEST_CACHE"], "portable/python-aarch64/bin/python3.12")

# With the quicker of its two ways to sign addresses.
QEMU = ["qemu-aarch64", "-cpu", "max,pauth-impdef=on"]

# qemu-user keeps a record of every page of the device's addresses.
CAPACITY = "2G"

# A pattern of tests' names, and why they cannot run there.
CANNOT_RUN = {
    "aarch64": {
        r"\[(abort|segfault)-": "qemu prints a line of its own at such an ending",
        r"\[exec-|spawned_children|vanished_folder": "it starts a shell, which is no guest",
        r"\[(pthread_exit|last-thread)-": "qemu's own thread looks like one of the job's",
        "close_every_descriptor": "qemu writes /proc/self/maps through one of the job's numbers",
        "read_while_it_is_written": "qemu tells a guest another start time than the kernel's",
        "native_frames_lie": "ffi_call ends in a tail call there, and so has no frame",
        "than_the_recorder_keeps": "110,000 unwinds take qemu longer than the test waits",
        "each_others_blocks": "its errno changes under qemu, untraced as well",
        "own_shape_and_module": "qemu has no process_vm_readv, by which modules are read",
        "a_walk_survives": "its reader is built for this machine",
    },
    "old-glibc": {
        "cancellation|pthread_exit|last-thread": "this machine's libgcc_s needs a newer glibc",
    },
}


def pytest_collection_modifyitems(items):
    """aarch64 has one Python."""
    versions = {item: getattr(item, "callspec", None) for item in items}
    items[:] = [
        i for i, c in versions.items() if not c or c.params.get("version", "3.12") == "3.12"
    ]


def is_guest(path):
    return path == GUEST_PYTHON or path.is_relative_to(harness.BUILD)


def emulated(command, variables):
    """Puts qemu before the program, and gives LD_PRELOAD to the guest alone."""
    words = [str(GUEST_PYTHON if word == sys.executable else word) for word in command]
    assigned = [word for word in words if word.startswith("LD_PRELOAD=")]
    preload = assigned[-1] if assigned else f"LD_PRELOAD={variables['LD_PRELOAD'] or ''}"
    words = [word for word in words if word not in assigned]
    at = next(i for i, word in enumerate(words) if is_guest(Path(word)))
    return [*words[:at], *QEMU, "-E", preload, *words[at:]], variables | {"LD_PRELOAD": None}


@pytest.fixture(scope="session")
def guest_root(tmp_path_factory):
    """qemu opens a guest's "/" as this, and the recorder walks down to its folder from there."""
    root, scratch = tmp_path_factory.mktemp("guest"), tmp_path_factory.getbasetemp()
    (root / "lib").symlink_to("/usr/aarch64-linux-gnu/lib")
    for folder in (scratch, Path("/dev"), Path("/proc")):
        link = root / folder.relative_to("/")
        link.parent.mkdir(parents=True, exist_ok=True)
        link.symlink_to(os.path.relpath(folder, link.parent))  # an absolute one leads to itself
    return root


@pytest.fixture(autouse=True)
def on_the_target(request, monkeypatch, tmp_path, guest_root):
    for pattern, reason in CANNOT_RUN[TARGET].items():
        if re.search(pattern, request.node.name):
            pytest.skip(f"{TARGET}: {reason}")
    if TARGET != "aarch64":
        return
    if "more_blocks" in request.node.name:
        monkeypatch.setattr(harness, "LONG", False)  # a million do not fit in CAPACITY
    monkeypatch.setenv("QEMU_LD_PREFIX", str(guest_root))
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    native_start = harness.Job.start

    def start(job, *command, traced=True, popen=None, **variables):
        defaults = {"LD_PRELOAD": harness.LIBRARY if traced else None, "CUSIM_CAPACITY": CAPACITY}
        command, variables = emulated(command, defaults | variables)
        return native_start(job, *command, traced=traced, popen=popen, **variables)

    monkeypatch.setattr(harness.Job, "start", start)
    monkeypatch.setattr("support.interpreters.installed", lambda version: [GUEST_PYTHON])
