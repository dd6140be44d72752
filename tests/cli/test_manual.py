"""The man page, bash completion and docs/commands.md, against the table of commands."""

import os
import re
import shutil
import subprocess

import pytest
from support.commands import COMMANDS, options_of
from support.harness import BUILD, ROOT, cutrace
from support.terminal import Terminal

COMPLETION = ROOT / "src/cli/completion.bash"
PAGE = (ROOT / "docs/commands.md").read_text()


def test_the_man_page_has_every_word_of_every_help():
    if not shutil.which("groff"):
        pytest.skip("groff is not installed (Debian's groff-base)")
    roff = subprocess.check_output([ROOT / "scripts/make-manual", BUILD / "cutrace"])
    command = ["groff", "-man", "-Tutf8", "-ww", "-P-cbou"]
    result = subprocess.run(command, input=roff, capture_output=True, check=True)
    assert result.stderr == b""
    page = " ".join(result.stdout.decode().split())
    for command in COMMANDS:
        text = cutrace("help", command).stdout.replace("usage: ", "").replace("example: ", "$ ")
        assert " ".join(text.split()) in page
    for variable in ("CUTRACE_DIR Where", "CUTRACE_DEBUG_PATH Folders", "NO_COLOR Any"):
        assert variable in page


def test_the_docs_have_exactly_the_commands_of_the_table():
    table = cutrace("help", "--words").stdout.split()
    assert re.findall(r"^cutrace ([a-z][a-z-]*)", PAGE.split("```")[1], re.M) == [*table, "help"]
    assert re.findall(r"^\| `([a-z-]+)` \|", PAGE.partition("\n## ")[0], re.M) == table == COMMANDS


@pytest.mark.parametrize("command", COMMANDS)
def test_the_docs_have_exactly_the_options_of_the_table(command):
    """Each with a value if it takes one. The synopsis writes --output as -o."""
    rows = [line.split() for line in cutrace("help", "--words", command).stdout.splitlines()]
    table = {row[0]: len(row) > 1 for row in rows if row[0] != "--output"}
    synopsis = re.search(rf"^cutrace {command}\b.*(\n  .*)*", PAGE, re.M)[0]
    synopsis = synopsis.replace("WHICH", re.search(r"WHICH is\s+any of (.*?)\.", PAGE)[1])
    found = re.findall(r"(?<![\w-])(--?[a-z][a-z-]*)( \w)?", synopsis)
    assert {name: bool(value) for name, value in found} == table


@pytest.mark.parametrize("command", COMMANDS)
def test_completion_offers_every_option(command):
    script = f"""source "$0"; COMP_WORDS=("$1" {command} --); COMP_CWORD=2
                 _cutrace; echo "${{COMPREPLY[@]}}" """
    offered = subprocess.check_output(
        ["bash", "-c", script, COMPLETION, BUILD / "cutrace"], text=True
    )
    sides = {"--before-job", "--after-job"} if command == "diff" else set()
    assert set(offered.split()) == options_of(command) | sides | {"--help"}


def test_tab_in_a_real_shell(tmp_path):
    (tmp_path / "my traces").mkdir()
    (tmp_path / "my notes").touch()
    (tmp_path / "train.py").touch()
    cases = {
        "tim\t": "timeline ",
        "help wh\t": "help whatif ",
        "report --bl\t": "report --blocks ",
        "report --at p\t": "report --at peak ",
        "report --at=o\t": "report --at=oom ",
        "export --format pe\t": "export --format perfetto ",
        "export --to e\t": "export --to end ",
        "bundle -o tr\t": "bundle -o train.py ",
        "report my\\ t\t": "report my\\ traces/",
        "report --rank tr\t": "report --rank tr",
        "run --off nvml,py\t": "run --off nvml,python ",
        "run --dir my\t": "run --dir my\\ traces/",
        "run --size=1M -- printen\t": "run --size=1M -- printenv ",
        "run python tr\t": "run python train.py ",
        "run python --si\t": "run python --si",
    }
    path = f"{BUILD}:{os.environ['PATH']}"
    options = {"program": "bash", "cwd": tmp_path, "PATH": path, "INPUTRC": "/dev/null"}
    with Terminal("--norc", "-i", HISTFILE="/dev/null", **options) as shell:
        show = """bind -x '"\\C-t": echo "<$READLINE_LINE>"; READLINE_LINE='"""
        shell.type(f"source '{COMPLETION}'; {show}; PS1=re'ady '\n")
        shell.until(lambda: "ready" in shell.output)
        for typed, completed in cases.items():
            shell.bytes = b""
            shell.type(f"cutrace {typed}\x14")
            shell.until(lambda: re.search(r">\n(.|\n)*ready", shell.output))
            assert f"<cutrace {completed}>" in shell.output
