"""Children that have another C library than the recorder was built with run as they do untraced."""

import re
import subprocess

import pytest
from support.elf import assert_any_loader_takes, imports
from support.harness import BUILD, CLI, LIBRARY, PROGRAMS
from support.safety import exact_process, holds

OTHERS = BUILD / "others"


@pytest.mark.parametrize("way", ["musl", "static"])
def test_it_runs_as_untraced_and_its_own_child_is_recorded(job, way):
    command = OTHERS / f"bystander-{way}", f"{PROGRAMS / 'safety_script'} keep=10"
    plain, traced = job.run(*command, traced=False, status=7), job.run(*command, status=7)
    assert (traced.stdout, traced.stderr) == (plain.stdout, "")
    exact_process(job, holds(traced.stdout))


def test_no_import_can_keep_a_program_from_starting():
    assert_any_loader_takes(LIBRARY)


def test_an_import_that_lost_its_version_is_the_same_function():
    """Such an import gets glibc's first version, which for timer_create has other arguments."""
    (libc,) = re.findall(r"libc\.so\.6 => (\S+)", subprocess.check_output(["ldd", CLI], text=True))
    listing = subprocess.check_output(["nm", "--dynamic", "--defined-only", libc], text=True)
    addresses = {}
    for address, name in re.findall(r"^(\w+) \w (\w+)@", listing, re.MULTILINE):
        addresses.setdefault(name, set()).add(address)
    assert len(addresses["memcpy" if "x86" in libc else "quick_exit"]) > 1
    assert not [name for _, _, name in imports(LIBRARY) if len(addresses.get(name, ())) > 1]


def test_a_glibc_that_lacks_an_import(job):
    """No glibc has the misspelt name. The packages' tests run a real old one."""
    library = job.folder / "libcutrace.so"
    library.write_bytes(LIBRARY.read_bytes().replace(b"\0closedir\0", b"\0closediR\0", 1))
    bystander = job.run(OTHERS / "bystander-gcc-ubsan", status=7, LD_PRELOAD=library)
    assert not bystander.stderr
    command = "env", f"LD_PRELOAD={library}", PROGRAMS / "safety_script", "keep=10", "oom"
    traced = job.run(*command, traced=False, LD_BIND_NOW=1)
    assert traced.stdout == job.run(*command[2:], traced=False).stdout
    (line,) = traced.stderr.splitlines()
    assert "nothing was recorded" in line and "lacks closediR" in line
    assert not job.out.exists()
