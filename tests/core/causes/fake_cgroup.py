"""A memory cgroup made of plain files, seen only in a mount namespace of its own, for which the
launcher does the kernel's and the scheduler's work. No real limit is set or reached."""

import ctypes
import json
import os
import signal
import time
from pathlib import Path

from support.harness import MIB, cutrace

CLONE_NEWNS, CLONE_NEWUSER = 0x20000, 0x10000000
MS_BIND, MS_REC, MS_PRIVATE = 0x1000, 0x4000, 0x40000

EARLIER_KILLS = 3
DEADLINE = 240

# The limit, the use and the events, in versions 2 and 1.
FILES = [
    ("memory.max", "memory.current", "memory.events"),
    ("memory/memory.limit_in_bytes", "memory/memory.usage_in_bytes", "memory/memory.oom_control"),
]


def mount_privately(folder):
    libc, user, group = ctypes.CDLL(None, use_errno=True), os.getuid(), os.getgid()

    def check(status):
        if status:
            raise OSError(ctypes.get_errno(), "cannot make a mount namespace")

    check(libc.unshare(CLONE_NEWUSER | CLONE_NEWNS))
    Path("/proc/self/setgroups").write_text("deny")
    Path("/proc/self/uid_map").write_text(f"{user} {user} 1")
    Path("/proc/self/gid_map").write_text(f"{group} {group} 1")
    check(libc.mount(None, b"/", None, ctypes.c_ulong(MS_REC | MS_PRIVATE), None))
    check(libc.mount(bytes(folder), b"/sys/fs/cgroup", None, ctypes.c_ulong(MS_BIND), None))


def anonymous_bytes(pid):
    status = Path(f"/proc/{pid}/status").read_text()
    assert "RssAnon:" in status, Path("output.txt").read_text()
    return int(status.partition("RssAnon:")[2].split()[0]) * 1024


def wait_until(condition, pause):
    deadline = time.monotonic() + DEADLINE
    while not condition():
        assert time.monotonic() < deadline, Path("output.txt").read_text()
        time.sleep(pause)


def wait_for_sample(pids, field, value):
    def is_sampled():
        report = cutrace("report", os.environ["CUTRACE_DIR"], "--json", status=None)
        processes = json.loads(report.stdout)["processes"] if report.returncode == 0 else []
        return set(pids) <= {p["pid"] for p in processes if p["host_memory"][field] == value}

    wait_until(is_sampled, 0.2)


class FakeCgroup:
    """Has room for `processes` copies of this one, and `spare` MiB. Once a program holds all
    that it wants, it creates the file `training`, with the pids of its helper processes."""

    def __init__(self, folder, processes, spare):
        self.folder, self.kills = folder, EARLIER_KILLS
        self.used = anonymous_bytes(os.getpid())
        self.limit = processes * self.used + spare * MIB
        (folder / "memory").mkdir(parents=True)
        self.publish()
        mount_privately(folder)

    def publish(self):
        """Writes in place and at one width, since the recorder keeps the files open."""
        texts = f"{self.limit:<20}\n", f"{self.used:<20}\n", f"oom_kill {self.kills}\n"
        for names in FILES:
            for name, text in zip(names, texts, strict=True):
                file = os.open(self.folder / name, os.O_WRONLY | os.O_CREAT, 0o644)
                os.write(file, text.encode())
                os.close(file)

    def enforce(self, ranks):
        """Kills the largest process if the job is over its limit. The scheduler then ends the
        rest, in either case. Gives the number of OOM kills."""
        wait_until(lambda: all(map(anonymous_bytes, ranks)) and Path("training").exists(), 0.02)
        helpers = [int(word) for word in Path("training").read_text().split()]
        sizes = {pid: anonymous_bytes(pid) for pid in ranks + helpers}
        try:
            self.used = min(sum(sizes.values()), self.limit)
            self.publish()
            wait_for_sample(ranks, "cgroup_used_bytes", self.used)  # reclaim stalls the job
            if self.used == self.limit:
                victim = max(sizes, key=sizes.get)
                os.kill(victim, signal.SIGKILL)
                self.used, self.kills = self.used - sizes.pop(victim), self.kills + 1
                self.publish()
                wait_for_sample(set(ranks) - {victim}, "cgroup_oom_kills", self.kills)
        finally:
            for pid in sizes:
                os.kill(pid, signal.SIGKILL)
        return self.kills - EARLIER_KILLS
