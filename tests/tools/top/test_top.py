"""cutrace top, and report, on jobs that are still running."""

import contextlib
import ctypes
import json
import os
import re
import resource
import select
import signal
import subprocess

import pytest
from support.harness import CLI, GIB, MIB, PROGRAMS, ROOT, clean_environment, cutrace, sample
from support.safety import SANITIZER
from support.terminal import Terminal

WEIGHTS, ACTIVATIONS, CONTEXT = 100 * MIB, 50 * MIB, 300 * MIB
LAP = 150_000  # steps that fill a ring of 1 MiB
LEAVE = "\x1b[?7h\x1b[?25h\x1b[?1049l"
DOWN, UP, END = "\x1b[B", "\x1bOA", "\x1b[F"


# By line, since a function's name reaches the trace a moment after its first allocation.
SOURCE = (ROOT / "tests/programs/c/growing.c").read_text().splitlines()
KEEP, FORWARD, LEAK = (SOURCE.index(f"SITE({name})") + 1 for name in ("keep", "forward", "leak"))


class Rank:
    def __init__(self, process):
        self.process = process
        self.holds = self.answer()

    def answer(self):
        return int(self.process.stdout.readline().split()[1])

    def begin(self, command):
        print(command, file=self.process.stdin, flush=True)

    def do(self, command):
        self.begin(command)
        self.holds = self.answer()

    def exit(self):
        self.process.stdin.close()
        assert self.process.wait(120) == 0


@pytest.fixture
def start(job):
    """Starts a rank with a GPU of 1 GiB to itself."""
    with contextlib.ExitStack() as stack:

        def rank(number=0, prefix=(), **variables):
            settings = {"RANK": number, "WORLD_SIZE": 64, "CUTRACE_JOB": "train", **variables}
            popen = {"stdin": subprocess.PIPE}
            process = job.start(
                *prefix,
                "env",
                "-u",
                "CUSIM_LEDGER",
                PROGRAMS / "growing",
                popen=popen,
                CUSIM_CAPACITY="1G",
                **settings,
            )
            stack.enter_context(process)
            stack.callback(process.kill)
            return Rank(process)

        yield rank


def mebibytes(size):
    return f"{size / MIB:.2f} MiB"


def rows(frame):
    """The table, as a dictionary for each line."""
    lines = [re.split(r"  +", line[1:].strip()) for line in frame.split("\n\n")[1].splitlines()]
    return [dict(zip(lines[0], line, strict=True)) for line in lines[1:]]


def once(job):
    return cutrace("top", job.out, "--once").stdout


def test_a_frame_has_each_ranks_memory_headroom_trend_and_growing_sites(job, start):
    steady, leaking = start(0), start(1)
    steady.do("steps 21 0")
    leaking.do(f"steps 21 {2 * MIB}")
    frame = once(job)
    assert "2 of 2 running" in frame and "\x1b" not in frame
    for row, rank, trend in zip(
        rows(frame), (steady, leaking), ("flat", "+2.00 MiB/step"), strict=True
    ):
        peak = rank.holds + ACTIVATIONS
        assert (row["pid"], row["state"], row["step"]) == (str(rank.process.pid), "running", "21")
        assert (row["allocated"], row["peak"]) == (mebibytes(rank.holds), mebibytes(peak))
        assert (row["headroom"], row["trend"]) == (mebibytes(GIB - CONTEXT - peak), trend)
        assert (row["full in"] == "-") == (rank is steady)
    growing = frame.split("Below: rank 1 of")[1].split("GROWING")[1].split("LARGEST")[0]
    first, last = map(int, re.search(r"steps (\d+) to (\d+)", growing).groups())
    assert f"{last - first + 1} x 2.00 MiB" in growing
    assert re.findall(r"growing.c:(\d+)", growing) == [str(LEAK)]


@pytest.mark.parametrize(
    "commands, trend",
    [
        (["steps 5 1000"], "-"),
        (["steps 15 0", f"keep {MIB} 0", "steps 15 0"], "flat"),
        (["steps 30 1024", "steps 40 0"], "flat"),
        (["steps 500 0", "steps 40 1024"], "+1.00 KiB/step"),
    ],
    ids=["too early", "one jump", "stopped", "began late"],
)
def test_the_trend_is_of_the_recent_floors(job, start, commands, trend):
    rank = start()
    for command in commands:
        rank.do(command)
    assert rows(once(job))[0]["trend"] == trend


def test_a_leak_at_every_hundredth_step_shows(job, start):
    rank = start()
    for _ in range(30):
        rank.do(f"steps 1 {100 * 1024}")
        rank.do("steps 99 0")
    frame = once(job)
    size, unit = re.fullmatch(r"\+([\d.]+) (B|KiB)/step", rows(frame)[0]["trend"]).groups()
    assert float(size) * {"B": 1, "KiB": 1024}[unit] == pytest.approx(1024, rel=0.15)
    assert f"growing.c:{LEAK} " in frame.split("GROWING")[1].split("LARGEST")[0]


def test_a_process_in_a_container_is_not_taken_for_a_killed_one(job, start, in_namespaces):
    start(prefix=in_namespaces("--pid", "--kill-child", "--mount-proc")).do("steps 21 0")
    frame = once(job)
    (row,) = rows(frame)
    assert (row["state"], row["peak"]) == ("remote", mebibytes(WEIGHTS + ACTIVATIONS))
    assert "No exit is on record" not in frame


def frames_of(process):
    """Each frame's table, as it is printed."""
    for line in process.stdout:
        if line.startswith("Job "):
            frame = line
        elif line.startswith("Below: "):
            yield rows(frame)
        else:
            frame += line


def test_plain_frames_follow_a_wrapping_ring_and_end_with_the_job(job, start):
    rank = start(CUTRACE_SIZE="1M")
    command = [CLI, "top", job.out, "--interval", "10ms"]
    options = {"stdout": subprocess.PIPE, "text": True, "env": clean_environment()}
    with subprocess.Popen(command, **options) as top:
        frames, steps = frames_of(top), 0
        for count in [3, 500, 1, 2000, 9000, 2]:
            rank.do(f"steps {count} 4096")
            steps += count
            (row,) = next(table for table in frames if table[0]["step"] == str(steps))
            while row["allocated"] != mebibytes(rank.holds):  # the last step was under way
                (row,) = next(frames)
        rank.exit()
        assert list(frames)[-1][0]["state"] == "exited"
    assert top.returncode == 0


def has_paused(reader):
    """False if it has begun its output instead."""
    while not select.select([reader.stdout], [], [], 0.002)[0]:
        if os.waitid(os.P_PID, reader.pid, os.WSTOPPED | os.WNOHANG | os.WEXITED | os.WNOWAIT):
            return not select.select([reader.stdout], [], [], 0)[0]
    return False


def states_in_churn():
    """For each of the second lap's steps, what is allocated during it."""
    libc = ctypes.CDLL(None)
    libc.srandom(1)
    sizes = [1 + libc.random() % ACTIVATIONS for _ in range(2 * LAP)]
    return {step: WEIGHTS + MIB + sizes[step - 1] for step in range(LAP + 1, 2 * LAP + 1)}


def assert_is_a_true_moment(command, output, during):
    """Any since the reader began will do."""
    between = [WEIGHTS, WEIGHTS + MIB]
    if command == "top":
        (row,) = rows(output)
        sizes = [*between, during.get(int(row["step"]), WEIGHTS)]
        assert any(abs(float(row["allocated"].split()[0]) - size / MIB) < 0.01 for size in sizes)
    elif command == "timeline":
        assert json.loads(output)["rows"][-1]["allocated_bytes"] in [*between, *during.values()]
    else:
        (device,) = json.loads(output)["processes"][0]["devices"]
        assert device["step"] >= LAP
        assert device["live_bytes"] in [*between, during.get(device["step"])]


@pytest.mark.skipif(bool(SANITIZER), reason="a sanitizer's runtime must be preloaded first")
def test_a_reader_is_right_if_the_ring_wraps_under_it_at_any_read(job, start):
    rank = start(CUTRACE_SIZE="1M")
    rank.do(f"churn {LAP} 0")
    readers, during = [], states_in_churn()
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with contextlib.ExitStack() as stack:
        for command in (["report", "--json"], ["timeline", "--json"], ["top", "--once"]):
            for read in sorted({int(sample(1.6, 1.1) ** power) for power in range(100)}):
                pause = {"LD_PRELOAD": PROGRAMS / "libpause_reading.so", "PAUSE_AT_READ": str(read)}
                reader = subprocess.Popen(
                    [CLI, *command, job.out], env=clean_environment() | pause, **options
                )
                stack.enter_context(reader)
                stack.callback(reader.kill)
                if not has_paused(reader):
                    break
                readers.append((command[0], reader))
        assert len(readers) > 15
        seen = job.process()["duration"]
        rank.do(f"keep {MIB} 0")
        rank.do(f"churn {LAP} 0")
        assert "the ring holds" in cutrace("report", job.out, "--at", seen, status=2).stderr
        lost = job.process()["events_lost"]  # only if the machine starved the recorder
        for command, reader in readers:
            reader.send_signal(signal.SIGCONT)
            output, errors = reader.communicate(timeout=120)
            assert errors == "" and "damaged" not in output, command
            if not lost:
                assert_is_a_true_moment(command, output, during)


def test_the_screen_waits_then_shows_ranks_come_and_go(job, start):
    with Terminal("top", job.out, "--interval", "10ms") as terminal:
        terminal.until_screen("Waiting for a trace")
        first = start(0)
        terminal.until_screen(r"^ +0 .* 100.00 MiB .* running$")
        second, third = start(1), start(2)
        terminal.until_screen("3 of 3 running")
        first.exit()
        second.process.kill()
        second.process.wait()
        third.do("oom 0 0")
        terminal.until_screen(r"^ +0 .* exited\n +1 .* killed\n> +2 .* running, OOM$")
        terminal.until_screen("A request for 1.00 TiB failed")
        terminal.type("q")
        assert terminal.finish().endswith(LEAVE) and terminal.process.returncode == 0
        assert terminal.modes() == terminal.modes_before


def test_keys_select_scroll_and_sort_and_a_resize_redraws(job, start):
    for number in range(8):
        rank = start(number)
        rank.do(f"keep {(number * 3 % 8 + 1) * MIB} 0")
        rank.exit()
    with Terminal("top", job.out, "--interval", "1h", size=(100, 12)) as terminal:
        terminal.until_screen(r"^> +5 .* 108.00 MiB ")
        terminal.type("g" + DOWN + DOWN + UP)
        terminal.until_screen(r"Below: rank 1 of(.|\n)*rows 1-4 of 8")
        terminal.type(END)
        terminal.until_screen(r"Below: rank 7 of(.|\n)*rows 5-8 of 8")
        terminal.type("s")
        terminal.until_screen(r"^> +5 .*\n +2 .*\n +7 ")
        terminal.resize(50, 30)
        terminal.until(lambda: len(terminal.screen()) == 30)
        screen = terminal.until_screen(r"^> +5 .*108.00 MiB.* exited$(.|\n)*rows 1-8")
        assert max(map(len, screen)) <= 50


@pytest.mark.parametrize("name", ["INT", "TERM", "HUP", "QUIT", "USR1", "SEGV", "RTMIN"])
def test_any_fatal_signal_restores_the_terminal(job, name):
    number = getattr(signal, f"SIG{name}")
    with Terminal("top", job.out) as terminal:
        terminal.until_screen("Waiting")
        assert terminal.modes() != terminal.modes_before
        resource.prlimit(terminal.process.pid, resource.RLIMIT_CORE, (0, 0))
        terminal.process.send_signal(number)
        assert terminal.finish().endswith(LEAVE) and terminal.process.returncode == -number
        assert terminal.modes() == terminal.modes_before


def test_ctrl_z_gives_the_terminal_back_until_it_continues(job):
    with Terminal("top", job.out, "--interval", "1h") as terminal:
        terminal.until_screen("Waiting")
        terminal.type("\x1a")
        assert os.WIFSTOPPED(os.waitpid(terminal.process.pid, os.WUNTRACED)[1])
        terminal.until(lambda: terminal.output.endswith(LEAVE))
        assert terminal.modes() == terminal.modes_before
        terminal.process.send_signal(signal.SIGCONT)
        terminal.until(lambda: "Waiting" in terminal.output.split(LEAVE)[1])
        assert terminal.modes() != terminal.modes_before


def test_a_bundle_of_a_running_job_is_one_frame(job, start):
    start().do("steps 3 0")
    cutrace("bundle", job.out, "-o", job.folder / "job.zip")
    (row,) = rows(cutrace("top", job.folder / "job.zip").stdout)
    assert (row["allocated"], row["state"]) == (mebibytes(WEIGHTS), "was running")


@pytest.mark.parametrize("arguments", [["missing"], ["--interval", "0"], ["--interval", "soon"]])
def test_bad_usage_is_named(tmp_path, arguments):
    assert arguments[-1] in cutrace("top", *arguments, status=2, cwd=tmp_path).stderr
