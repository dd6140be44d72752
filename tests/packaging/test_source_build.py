"""pip install from a git URL, and from a source archive."""

import shutil
import sys

import pytest
from support.harness import LONG, ROOT, sample
from support.installed import files_under, new_venv, pip_in, run

# Unoptimized, the build takes a third of the time.
OPTIMIZE = sample("-O0", "-O2")


@pytest.fixture
def repository(tmp_path):
    """The checkout as it stands, committed."""
    folder = tmp_path / "repository"
    listed = run("git", "ls-files", "-z", "--cached", "--others", "--exclude-standard", cwd=ROOT)
    for name in listed.stdout.split("\0"):
        if (ROOT / name).is_file():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, folder / name)
    identity = "-c", "user.name=test", "-c", "user.email=test@example.invalid"
    for step in (["init"], ["add", "."], [*identity, "commit", "--no-gpg-sign", "-m", "All"]):
        run("git", *step, cwd=folder)
    return folder


def test_a_git_url_installs_and_uninstalls(repository, elsewhere, tmp_path):
    venv = new_venv(tmp_path / "venv")
    before = files_under(venv)
    pip_in(venv, "install", "--no-index", f"git+file://{repository}", OPTIMIZE=OPTIMIZE)
    repository.rename(tmp_path / "moved")
    elsewhere.assert_pip_installed(venv)
    pip_in(venv, "uninstall", "--yes", "cutrace")
    assert files_under(venv) == before


@pytest.mark.skipif(not LONG, reason="a second whole build; make test-long runs it")
def test_a_source_archive_installs(repository, elsewhere, tmp_path):
    code = "import backend, sys; print(backend.build_sdist(sys.argv[1]))"
    made = run(sys.executable, "-c", code, tmp_path, cwd=repository, PYTHONPATH="scripts/packaging")
    shutil.rmtree(repository)
    venv = new_venv(tmp_path / "venv")
    pip_in(venv, "install", "--no-index", tmp_path / made.stdout.strip())
    elsewhere.assert_pip_installed(venv)


def test_missing_packages_are_named_and_not_installed(repository, tmp_path):
    tools, called = tmp_path / "tools", tmp_path / "called"
    scripts = {name: f"echo {name} >> {called}" for name in ("sudo", "apt-get", "apt")}
    scripts["cc"] = "! grep -Eq 'archive_entry.h|zstd.h'"  # has every header but two
    tools.mkdir()
    for name, script in scripts.items():
        (tools / name).write_text(f"#!/bin/sh\n{script}\n")
        (tools / name).chmod(0o755)
    venv = new_venv(tmp_path / "venv")
    settings = {"PATH": f"{tools}:/usr/bin:/bin", "CC": "cc", "status": 1}
    said = pip_in(venv, "install", "--no-index", f"git+file://{repository}", **settings).said
    assert "equivalents: libzstd-dev libarchive-dev\n" in said
    assert "Traceback" not in said
    assert not called.exists()
