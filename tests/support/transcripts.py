"""Plays the manual's worked examples as a reader would, on the simulated device.

In a page, a `console` block holds commands, each after "$ " and above what it prints. A `diff`
block is a change to the program that ran last. Of a report, a page quotes whole paragraphs, which
are found by their headings, or the first lines of one above a line of "...".

`make examples` runs this module, which writes today's outputs into the pages.
"""

import os
import re
import shutil
import socket
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

from support.harness import BUILD, ROOT, Job, recorder_lines
from support.workloads import SOURCES

EXAMPLES = ROOT / "docs/examples"
CAPACITY = "16G"

BLOCK = re.compile(r"^```(console|diff)\n(.*?)^```$", re.DOTALL | re.MULTILINE)
COMMAND = re.compile(r"^\$ (.*)\n((?:(?!\$ ).*\n)*)", re.MULTILINE)
HEADING = re.compile(r"[A-Z]{2,}(?: [A-Z]{2,})*|\S+")
CLOCK = re.compile(r"\d{4}-\d\d-\d\d \d\d:\d\d:\d\d| *\b[\d.]+ (?:us|ms|s)\b")
FIRST_RANK = re.compile(r"rank (\d) of 2, simulated GPU \1|(?<=/)rank\d")


@dataclass
class Step:
    command: str
    span: tuple[int, int]  # of the quoted output, in the page
    quoted: str
    actual: str
    result: subprocess.CompletedProcess

    def is_true(self):
        return comparable(self.quoted) == comparable(self.actual)


def comparable(text):
    """Times differ from run to run, and so does the rank that wins the race to fail."""
    return FIRST_RANK.sub("RANK", CLOCK.sub("TIME", text))


def anonymous(text, folder):
    text = text.replace(str(folder), "/data")
    host = re.escape(socket.gethostname())
    text = re.sub(rf"\b{host}-\d+\b", "node1-4242", text)
    text = re.sub(r"\bpid \d+", "pid 4242", text)
    return re.sub(rf"\b4242 on {host}\b", "4242 on node1", text)


def excerpt(output, quoted):
    """The parts of `output` that stand where the quoted ones do."""
    paragraphs = [paragraph.splitlines() for paragraph in output.split("\n\n") if paragraph.strip()]
    by_heading = {HEADING.search(lines[0])[0]: lines for lines in reversed(paragraphs)}
    parts = []
    for lines in (paragraph.splitlines() for paragraph in quoted.split("\n\n") if paragraph):
        heading = HEADING.search(lines[0])[0]
        assert heading in by_heading, f"nothing starts with {heading} in:\n{output}"
        found = by_heading[heading]
        parts.append(found[: len(lines) - 1] + ["..."] if lines[-1] == "..." else found)
    return "\n".join("".join(f"{line}\n" for line in part) for part in parts)


def verdict(stderr):
    """The lines of the process that failed first. Any other rank adds only one of its own."""
    lines = recorder_lines(stderr)
    starts = [n for n, line in enumerate(lines) if line.startswith("cutrace: at ")]
    ends = [n for n, line in enumerate(lines) if line.startswith("cutrace: full report in ")]
    return lines[starts[0] - 1 : ends[0] + 1] if starts else lines


def apply(diff, program):
    before, after = (
        "".join(line[1:] + "\n" for line in diff.splitlines() if not line.startswith(other))
        for other in "+-"
    )
    source = program.read_text()
    assert source.count(before) == 1, f"{program.name} does not have these lines:\n{before}"
    program.write_text(source.replace(before, after))


class Reader:
    """A folder with the programs of one page, and a shell that finds cutrace and PyTorch."""

    def __init__(self, page, folder):
        self.page, self.job = page, Job(folder.resolve(), "sim-torch")
        path = os.pathsep.join([str(BUILD), str(Path(sys.executable).parent), os.environ["PATH"]])
        self.settings = {"PATH": path, "CUTRACE_DIR": None, "HF_HOME": folder / "home"}
        if page == ROOT / "README.md":
            shutil.copy(SOURCES / "distill.py", folder / "train.py")
            self.settings["CUSIM_GPUS"] = 2
        else:
            for program in EXAMPLES.glob("*.py"):
                shutil.copy(program, folder)
            self.settings["CUSIM_CAPACITY"] = CAPACITY

    def run(self, command, status=0):
        return self.job.run("sh", "-c", command, traced=False, status=status, **self.settings)

    def step(self, command, span, quoted):
        is_job = "cutrace run -- " in command
        result = self.run(command, status=None if is_job else 0)
        if is_job:
            actual = "".join(f"{line}\n" for line in verdict(result.stderr)) + result.stdout
        else:
            actual = excerpt(result.stdout, quoted)
        return Step(command, span, quoted, anonymous(actual, self.job.folder), result)

    def follow(self):
        steps = []
        for block in BLOCK.finditer(text := self.page.read_text()):
            if block[1] == "diff":
                names = re.findall(r"\w+\.py", " ".join(step.command for step in steps))
                apply(block[2], self.job.folder / names[-1])
            else:
                for match in COMMAND.finditer(text, *block.span(2)):
                    steps.append(self.step(match[1], match.span(2), match[2]))
        return steps


def rewrite(page):
    """An output that is still true is left as it is, so that its times do not churn."""
    with tempfile.TemporaryDirectory() as folder:
        stale = [step for step in Reader(page, Path(folder)).follow() if not step.is_true()]
    text = page.read_text()
    for step in reversed(stale):
        text = text[: step.span[0]] + step.actual + text[step.span[1] :]
    page.write_text(text)
    print(f"{page.relative_to(ROOT)}: {len(stale)} rewritten")


if __name__ == "__main__":
    for name in sys.argv[1:]:
        rewrite(ROOT / name)
