"""build-stand-ins, in an environment that has NVIDIA's libraries and none of their headers."""

import importlib.metadata
import os
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest
from support.harness import ROOT

PACKAGES = Path(sysconfig.get_path("platlib"))
ASK_RELEASE = "import ctypes, sys; print(ctypes.CDLL(sys.argv[1]).cudnnGetVersion())"


@pytest.fixture
def environment(tmp_path):
    packages = tmp_path / "lib" / "python3" / "site-packages"
    libraries = [
        *PACKAGES.glob("nvidia/*/lib/libcudart.so.*"),
        *PACKAGES.glob("nvidia/*/lib/libcudnn*.so.*"),
    ]
    for real in [PACKAGES / "torch" / "version.py", *libraries]:
        link = packages / real.relative_to(PACKAGES)
        link.parent.mkdir(parents=True, exist_ok=True)
        link.symlink_to(real)
    (tmp_path / "bin").mkdir()
    (tmp_path / "bin" / "python").symlink_to(sys.executable)
    return tmp_path


def build(environment):
    command = [ROOT / "tests" / "sim" / "build-stand-ins", environment, environment / "out"]
    settings = os.environ | {"CFLAGS": "-std=c11 -D_GNU_SOURCE"}
    return subprocess.run(command, env=settings, capture_output=True, text=True)


def test_the_library_tells_its_release(environment):
    result = build(environment)
    assert result.returncode == 0, result.stderr
    [stand_in] = environment.glob("out/libcudnn.so.*")
    major, minor, *_ = map(int, importlib.metadata.version("nvidia-cudnn-cu13").split("."))
    release = subprocess.check_output([sys.executable, "-c", ASK_RELEASE, stand_in])
    assert int(release) == major * 10000 + minor * 100


def test_a_library_that_does_not_load_is_named(environment):
    [library] = environment.glob("lib/**/libcudnn.so.*")
    library.unlink()
    library.write_text("no library")
    result = build(environment)
    assert result.returncode == 2
    [message] = result.stderr.splitlines()
    assert "libcudnn.so" in message and "cudnn_version.h" in message
