"""Colour, width, progress, closed pipes, suggestions and output files, for every command."""

import gzip
import os
import re
import resource
import signal
import subprocess
import unicodedata

import pytest
from support.commands import COMMANDS, options_of
from support.harness import CLI, ROOT, clean_environment, cutrace
from support.terminal import ESCAPE, Terminal, on_terminal

# How to run the commands that need more than a trace's path.
ARGUMENTS = {
    "fit": "--sizes=2,3,4 {healthy} {healthy} {healthy}",
    "run": "-- echo ran",
    "top": "{trace} --once",
    "diff": "{trace} {trace}",
    "doctor": "/bin/false",
    "lib-path": "",
    "bundle": "{trace} -o {folder}/bug.zip",
    "export": "{trace} --format csv -o {folder}/events.csv",
}
HEALTHY = ROOT / "tests/recorded/causes/healthy.steady.tar.xz"
AGE = r"This\s+run\s+was\s+recorded\s+\d+\s+\w+\s+ago\.\n$"  # only a terminal is told


@pytest.fixture
def trace(tmp_path):
    path = tmp_path / "job.cutrace"
    fixture = ROOT / "tests/fixtures/format-1/torch-oom.cutrace.gz"
    path.write_bytes(gzip.decompress(fixture.read_bytes()))
    return path


def usual(command, trace):
    words = ARGUMENTS.get(command, "{trace}").split()
    paths = {"trace": trace, "folder": trace.parent, "healthy": HEALTHY}
    return [command, *(word.format(**paths) for word in words)]


def width(line):
    return sum(2 if unicodedata.east_asian_width(c) in "WF" else 1 for c in line)


def assert_fits(text, columns):
    for line in text.splitlines():
        is_to_copy = line.lstrip().startswith(("cutrace ", "example: "))
        assert width(line) <= columns or len(line.split()) == 1 or is_to_copy, line


@pytest.mark.parametrize("command", COMMANDS)
def test_every_command_has_help_with_an_example(command):
    text = cutrace("help", command).stdout
    assert text == cutrace(command, "--help").stdout == cutrace(command, "-h").stdout
    assert text.startswith(f"usage: cutrace {command}")
    assert re.search(rf"^example: .*cutrace {command}\b", text, re.M)
    assert_fits(text, 80)
    narrow = on_terminal("help", command, size=(44, 24), NO_COLOR=1)
    assert_fits(narrow, 44)
    assert narrow.split() == text.split()


@pytest.mark.parametrize("command", COMMANDS)
def test_every_command_suggests_each_option_in_its_help(command):
    for option in {"--help", *options_of(command)}:
        typed = option[:-1] + "_" + option[-1]
        error = cutrace(command, typed, status=2).stderr
        assert error == f"cutrace: {command} has no option {typed}; did you mean {option}?\n"
    swapped = command[0] + command[2] + command[1] + command[3:]
    assert cutrace(swapped, status=2).stderr.endswith(f"did you mean {command}?\n")


@pytest.mark.parametrize("command", COMMANDS)
def test_every_command_is_plain_in_a_pipe_and_fits_a_terminal(command, trace):
    arguments = usual(command, trace)
    piped = cutrace(*arguments, TERM="xterm")
    assert "\x1b" not in piped.stdout + piped.stderr and "\r" not in piped.stderr
    shown = on_terminal(*arguments, size=(60, 24), streams="out", NO_COLOR=1)
    assert "\x1b" not in shown and bool(shown) == bool(piped.stdout)
    assert_fits(shown, 60)


@pytest.mark.parametrize("command", COMMANDS)
@pytest.mark.parametrize("ignored", [False, True])
def test_every_command_is_quiet_on_a_closed_pipe(command, ignored, trace):
    reader, writer = os.pipe()
    os.close(reader)
    options = {"stdout": writer, "stderr": subprocess.PIPE, "env": clean_environment()}
    # Python ignores SIGPIPE, and passes that on unless told to restore it.
    options["restore_signals"] = not ignored
    helped = subprocess.run([CLI, command, "--help"], **options)
    assert (helped.returncode, helped.stderr) == (-signal.SIGPIPE, b"")
    if command != "run":
        result = subprocess.run([CLI, *usual(command, trace)], **options)
        assert result.returncode in (
            0,
            -signal.SIGPIPE,
        ) and b"pipe" not in result.stderr.lower().replace(bytes(trace.parent), b"")
    os.close(writer)


def test_run_passes_on_an_ignored_sigpipe():
    command = ["grep", "SigIgn", "/proc/self/status"]
    options = {"capture_output": True, "restore_signals": False, "env": clean_environment()}
    plain = subprocess.run(command, **options).stdout
    assert int(plain.split()[1], 16) >> (signal.SIGPIPE - 1) & 1
    assert subprocess.run([CLI, "run", *command], **options).stdout == plain


@pytest.mark.parametrize("command", ["report", "whatif", "diff"])
@pytest.mark.parametrize("columns", [20, 47, 80, 500])
def test_fitting_loses_no_word_and_parts_no_number_from_its_unit(command, columns, trace):
    plain = cutrace(*usual(command, trace)).stdout
    shown = ESCAPE.sub("", on_terminal(*usual(command, trace), size=(columns, 24), streams="out"))
    shown = re.sub(AGE, "", shown)
    assert shown.split() == plain.split()
    assert not re.search(r"\d\n +([KMG]iB|ms)\b", shown)
    if columns > 20:
        assert_fits(shown, columns)
    if columns == 500:
        assert shown == plain


def test_wide_characters_count_double(trace):
    renamed = trace.rename(trace.with_name("記録 の 名前 は とても 長い です よ ね.cutrace"))
    shown = on_terminal(
        "diff", renamed.name, renamed.name, size=(40, 24), NO_COLOR=1, cwd=trace.parent
    )
    assert "記録" in shown
    assert_fits(shown, 40)


def test_a_terminal_gets_colour_on_the_verdict_the_headings_and_the_users_line(trace):
    shown = on_terminal("report", trace, NO_COLOR="")
    for styled in ("1;31mcutrace: GPU OUT OF MEMORY", "1mLIVE TENSORS", "36mtorch_oom.py:37"):
        assert f"\x1b[{styled}\x1b[0m" in shown


@pytest.mark.parametrize("variables", [{"NO_COLOR": "0"}, {"TERM": "dumb"}, {"TERM": None}])
def test_no_colour_where_it_is_not_wanted(trace, variables):
    assert "\x1b" not in on_terminal("report", trace, streams="out", **variables)


@pytest.mark.parametrize("arguments", [["report", "--json"], ["timeline", "--csv"]])
def test_data_is_never_fitted_or_coloured(trace, arguments):
    shown = on_terminal(*arguments, trace, size=(40, 24), streams="out")
    assert shown == cutrace(*arguments, trace).stdout


def test_long_work_shows_progress_and_erases_it(trace):
    """The work lasts until the pipe is read."""
    for copy in range(40):
        os.link(trace, trace.with_name(f"{copy}.cutrace"))
    pipe = trace.with_name("pipe")
    os.mkfifo(pipe)
    script = f'exec "{CLI}" timeline "{trace.parent}" --json > "{pipe}"'
    with Terminal("-c", script, program="sh") as terminal, open(pipe) as rows:
        terminal.until(lambda: re.search(r"reading traces, \d+ of 41 \(\d+ s\)", terminal.output))
        assert "\x1b" not in rows.read()
        assert terminal.finish().endswith("\r\x1b[K") and "\n" not in terminal.output


@pytest.mark.parametrize(
    "arguments, ending",
    [
        ("reprot", "did you mean report?"),
        ("REPORT", "did you mean report?"),
        ("time", "did you mean timeline?"),
        ("what-if", "did you mean whatif?"),
        ("--verison", "did you mean version?"),
        ("help repot", "did you mean report?"),
        ("frobnicate", "see cutrace --help"),
        ("python3 train.py", 'put "run --" before it'),
        ("job.cutrace", 'put "report" before it'),
        ("report job.cutrace -json", "no option -json; did you mean --json?"),
        ("report --rnak=3", "did you mean --rank?"),
        ("export --format prefetto -o x", "did you mean perfetto?"),
        ("report --at paek", "did you mean peak?"),
        ("report --verbose", "see cutrace report --help"),
        ("run --off nvml,pyhton true", "did you mean python?"),
    ],
)
def test_a_mistake_gets_a_suggestion_only_if_one_is_near(trace, arguments, ending):
    error = cutrace(*arguments.split(), status=2, cwd=trace.parent).stderr
    assert error.endswith(ending + "\n") and error.count("\n") == 1


def test_an_output_never_replaces_a_trace(trace):
    before = trace.read_bytes()
    other, link = trace.with_name("other"), trace.with_name("link")
    other.write_bytes(before)
    link.symlink_to(trace)
    for target in trace, other, link:
        assert "choose another name" in cutrace("report", trace, "--html", target, status=2).stderr
        assert target.read_bytes() == before


@pytest.mark.parametrize("on_limit", [signal.SIG_DFL, signal.SIG_IGN])
def test_an_output_that_fails_halfway_leaves_the_old_one(trace, on_limit):
    def limit_files():
        signal.signal(signal.SIGXFSZ, on_limit)
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        resource.setrlimit(resource.RLIMIT_FSIZE, (4096, 4096))

    page = trace.with_name("page.html")
    page.write_text("old")
    command = [CLI, "report", trace, "--html", page]
    result = subprocess.run(command, preexec_fn=limit_files, capture_output=True, text=True)
    assert result.returncode == (2 if on_limit == signal.SIG_IGN else -signal.SIGXFSZ)
    assert ("File too large" in result.stderr) == (on_limit == signal.SIG_IGN)
    assert page.read_text() == "old" and set(trace.parent.iterdir()) == {trace, page}


def test_an_output_keeps_its_link_and_its_permissions(trace):
    page, link = trace.with_name("page.html"), trace.with_name("link")
    page.touch(0o600)
    link.symlink_to(page)
    cutrace("report", trace, "--html", link)
    assert link.is_symlink() and page.stat().st_mode & 0o777 == 0o600
    assert page.read_text() == cutrace("report", trace, "--html", "-").stdout
