"""A stderr that takes nothing holds up neither the job nor its trace."""

import os
import signal
import socket
import subprocess
import termios
from contextlib import suppress

import pytest
from support.safety import TIB, command, exact_process, holds


def fill(descriptor):
    os.set_blocking(descriptor, False)
    with suppress(BlockingIOError):
        while True:
            os.write(descriptor, b"\n" * 4096)
    os.set_blocking(descriptor, True)


def full_pipe():
    reader, writer = os.pipe()
    fill(writer)
    return reader, writer


def full_pipe_that_does_not_block():
    reader, writer = full_pipe()
    os.set_blocking(writer, False)
    return reader, writer


def full_socket():
    reader, writer = (end.detach() for end in socket.socketpair())
    fill(writer)
    return reader, writer


def stopped_terminal():
    reader, writer = os.openpty()
    termios.tcflow(writer, termios.TCOOFF)  # as Ctrl-S does
    return reader, writer


@pytest.fixture
def stderr(request):
    reader, writer = request.param()
    yield reader, writer
    os.close(reader)
    os.close(writer)


def start(job, writer, *steps, **variables):
    popen = {"stderr": writer, "stdin": subprocess.PIPE}
    return job.start(*command("script", *steps), traced=False, popen=popen, **variables)


@pytest.mark.parametrize("stderr", [full_pipe, full_socket, stopped_terminal], indirect=True)
@pytest.mark.parametrize(
    ("ending", "status", "ended"),
    [((), 0, "exit"), (("quit",), 0, "exit"), (("die",), -signal.SIGKILL, "killed")],
)
def test_the_job_ends_and_its_trace_is_whole(job, stderr, ending, status, ended):
    """The bad setting gives the job's own thread something to say."""
    steps = ["keep=10", "oom=5", "churn=100", "keep", *ending]
    with start(job, stderr[1], *steps, CUTRACE_SIZE="big") as run:
        try:
            stdout, _ = run.communicate(timeout=60)
        finally:
            run.kill()
    assert run.returncode == status
    assert exact_process(job, holds(stdout), ended)["oom"]["requested_bytes"] == TIB + 5
    assert len(list(job.out.glob("*oom.txt"))) == 2


@pytest.mark.parametrize("stderr", [full_pipe, full_pipe_that_does_not_block], indirect=True)
def test_a_reader_that_comes_back_gets_the_report(job, stderr):
    reader, writer = stderr
    with start(job, writer, "keep", "oom", "wait") as run:
        run.stdout.readline()
        with open(reader, closefd=False) as lines:
            first = next(line for line in lines if line.strip())
        run.communicate("\n", timeout=60)
    assert first.startswith("cutrace:") and "asked for 1.00 TiB" in first
