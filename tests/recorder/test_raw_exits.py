"""A process that may have left by a raw exit call is not called killed, and any other is."""

import json
import os
import re
import shutil
import subprocess
import sys
import time
from pathlib import Path

import pytest
from support.bundling import bundle
from support.harness import ALLOCATE, BUILD, LIBRARY, LONG, PROGRAMS, ROOT, cutrace

STATUS = 9
EXIT_GROUP = {"x86_64": 231, "aarch64": 94}[os.uname().machine]
PLAIN, LEAVING = PROGRAMS / "plain_host", PROGRAMS / "leaving_host"
SMALL, LIKE_GO = PROGRAMS / "libleave.so", PROGRAMS / "liblike_go.so"


def waiting(job, *command, **variables):
    process = job.start(*command, popen={"stdin": subprocess.PIPE}, **variables)
    assert process.stdout.readline() == "waiting\n"
    return process


def assert_gone(job):
    assert job.process()["ended"] == "unknown"
    assert "The process is gone" in job.text()


@pytest.mark.parametrize(
    "start", [[LEAVING], [PLAIN, SMALL], [PLAIN, LIKE_GO]], ids=["program", "library", "like Go"]
)
def test_an_exit_instruction_right_after_the_first_allocation(job, start):
    job.run(*start, "allocate", "leave", status=STATUS)
    assert_gone(job)


def test_a_library_that_is_loaded_later(job):
    with waiting(job, PLAIN, "allocate", SMALL, "wait", "leave") as process:
        time.sleep(1)
        process.communicate("\n")
    assert process.returncode == STATUS
    assert_gone(job)


def test_a_job_without_one_is_killed_however_soon(job):
    with waiting(job, PLAIN, "allocate", "wait") as process:
        process.kill()
    assert job.process()["ended"] == "killed"


def test_a_job_with_one_is_running_until_it_is_gone(job):
    with waiting(job, LEAVING, "allocate", "wait") as process:
        assert job.process()["ended"] == "running"
        process.kill()
    assert_gone(job)
    assert " gone\n" in cutrace("top", job.out, "--once").stdout
    packed = json.loads(cutrace("report", bundle(job.out)[0], "--json").stdout)
    assert packed["processes"][0]["ended"] == "unknown"


def test_a_table_that_reads_only_headers(job):
    ranks = 33
    for rank in range(ranks):
        variables = {"RANK": rank, "WORLD_SIZE": ranks, "CUTRACE_JOB": "many"}
        job.run(LEAVING, "allocate", "leave", status=STATUS, **variables)
    assert f"{ranks} gone with no failure and no exit on record" in job.text()


def test_the_c_librarys_syscall_is_an_exit(job):
    job.run(PLAIN, "allocate", "syscall", status=STATUS)
    process = job.process()
    assert (process["ended"], process["devices"][0]["peak_allocated_bytes"]) == ("exit", 1000)


@pytest.mark.parametrize("library", [None, "libc.so.6"])
@pytest.mark.parametrize("call", [f"syscall({EXIT_GROUP}, {STATUS})", f"_exit({STATUS})"])
def test_so_is_that_through_ctypes(job, library, call):
    program = (
        "import allocate, ctypes; allocate.use_gpu(0); allocate.allocate(1);"
        f"ctypes.CDLL({library!r}).{call}"
    )
    job.run(sys.executable, "-B", "-c", program, status=STATUS, PYTHONPATH=ALLOCATE.parent)
    assert job.process()["ended"] == "exit"


@pytest.mark.parametrize("is_run_by_loader", [False, True])
def test_the_c_library_works_before_the_recorder_is_relocated(job, is_run_by_loader):
    early = PROGRAMS / "libearly.so"
    loader = re.findall(r"/\S*/ld-\S+", Path("/proc/self/maps").read_text())[:is_run_by_loader]
    job.run(*loader, PLAIN, "allocate", "leave", status=STATUS, LD_PRELOAD=f"{LIBRARY}:{early}")
    assert job.process()["ended"] == "exit"


def test_syscall_has_no_stack_protector_where_that_is_the_default(tmp_path):
    """The protector fails a call that switches the thread's local storage."""
    (tmp_path / "packages-build.ok").touch()
    paths = [tmp_path / f"obj/src/recorder/hooks/libc/{name}.o" for name in ("process", "syscall")]
    settings = [f"BUILD={tmp_path}", "OPTIMIZE=-fstack-protector-all"]
    subprocess.run(["make", "-C", ROOT, *settings, *paths], check=True, env={"PATH": os.defpath})
    assert [b"__stack_chk_fail" in path.read_bytes() for path in paths] == [True, False]


@pytest.mark.skipif(
    not (LONG and shutil.which("go")), reason="for make test-long, with Go installed"
)
@pytest.mark.parametrize("mode", ["exe", "c-shared"])
def test_go(job, mode):
    built, source = job.folder / "built", ROOT / "tests/programs/raw_exits/job.go"
    flags = f"-L{BUILD}/sim -l:libcudart.so.13 -Wl,-rpath-link,{BUILD}/sim"
    subprocess.run(
        ["go", "build", f"-buildmode={mode}", "-ldflags=-s -w", "-o", built, source],
        env=os.environ | {"CGO_ENABLED": "1", "CC": "cc", "CGO_LDFLAGS": flags},
        check=True,
    )
    job.run(*([built] if mode == "exe" else [PLAIN, built, "allocate", "leave"]), status=STATUS)
    assert_gone(job)
