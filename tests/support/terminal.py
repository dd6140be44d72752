"""Runs the CLI on a real pseudo-terminal, which is its controlling one."""

import fcntl
import os
import pty
import re
import select
import struct
import subprocess
import termios
import time

from support.harness import CLI, clean_environment

ESCAPE = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]")


class Terminal:
    """`streams` names those on the terminal; the others go nowhere. None removes a variable."""

    def __init__(
        self, *arguments, size=(80, 24), streams="in out err", program=CLI, cwd=None, **variables
    ):
        self.master, self.slave = pty.openpty()
        self.resize(*size)
        self.modes_before = self.modes()
        self.bytes = b""
        environment = clean_environment() | {"TERM": "xterm", "NO_COLOR": None, "LINES": None}
        self.process = subprocess.Popen(
            [program, *map(str, arguments)],
            env={k: str(v) for k, v in (environment | variables).items() if v is not None},
            cwd=cwd,
            start_new_session=True,
            pass_fds=[self.slave],
            preexec_fn=lambda: fcntl.ioctl(self.slave, termios.TIOCSCTTY, 0),
            **{
                f"std{name}": self.slave if name in streams.split() else subprocess.DEVNULL
                for name in ("in", "out", "err")
            },
        )

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.wait()
        os.close(self.master)
        os.close(self.slave)

    def resize(self, columns, rows):
        fcntl.ioctl(self.master, termios.TIOCSWINSZ, struct.pack("4H", rows, columns, 0, 0))

    def modes(self):
        return termios.tcgetattr(self.slave)

    def type(self, keys):
        os.write(self.master, keys.encode())

    @property
    def output(self):
        return self.bytes.decode(errors="replace").replace("\r\n", "\n")

    def read(self, timeout):
        ready = select.select([self.master], [], [], timeout)[0]
        self.bytes += os.read(self.master, 65536) if ready else b""
        return ready

    def until(self, condition):
        deadline = time.monotonic() + 120
        while not condition():
            assert time.monotonic() < deadline, self.output[-3000:]
            self.read(0.01)

    def finish(self):
        """Everything that it wrote."""
        self.until(lambda: self.process.poll() is not None)
        while self.read(0):
            pass
        return self.output

    def screen(self):
        """The lines of top's last whole frame, which ends with its keys."""
        frames = [frame for frame in self.output.split("\x1b[1H")[1:] if "q quit" in frame]
        lines = re.split(r"\x1b\[\d+H", frames[-1]) if frames else []
        return [ESCAPE.sub("", line) for line in lines]

    def until_screen(self, pattern):
        self.until(lambda: re.search(pattern, "\n".join(self.screen()), re.M))
        return self.screen()


def on_terminal(*arguments, **options):
    with Terminal(*arguments, **options) as terminal:
        return terminal.finish()
