"""cutrace run, and what every command does with bad usage."""

import json
import re
import shutil
import signal
import subprocess
import sys

import pytest
from support.harness import BUILD, CLI, LIBRARY, ONE_ALLOCATION, ROOT, clean_environment, cutrace

SHOW_ENVIRONMENT = [sys.executable, "-c", "import json, os; print(json.dumps(dict(os.environ)))"]


def environment_under(*options, **variables):
    return json.loads(cutrace("run", *options, "--", *SHOW_ENVIRONMENT, **variables).stdout)


def install(program_folder, library_folder):
    for file, folder in (CLI, program_folder), (LIBRARY, library_folder):
        if folder:
            folder.mkdir(parents=True, exist_ok=True)
            shutil.copy(file, folder)
    return program_folder / CLI.name


@pytest.mark.parametrize("status", [0, 1, 2, 127, 255])
def test_run_returns_the_commands_status_and_adds_no_output(tmp_path, status):
    script = f"echo out; echo err >&2; exit {status}"
    result = cutrace("run", "--", "sh", "-c", script, status=status, cwd=tmp_path)
    assert (result.stdout, result.stderr) == ("out\n", "err\n")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGUSR1, signal.SIGKILL])
def test_a_signal_to_run_is_a_signal_to_the_command(job, number):
    command = [CLI, "run", "--", "sh", "-c", "echo $$; read line"]
    with job.start(*command, traced=False, popen={"stdin": subprocess.PIPE}) as process:
        assert int(process.stdout.readline()) == process.pid
        process.send_signal(number)
        assert process.wait(120) == -number


@pytest.mark.parametrize("separator", [["--"], []])
def test_the_commands_arguments_are_its_own(separator):
    arguments = ["--dir", "two words", "", "--", "-h"]
    result = cutrace("run", *separator, "printf", "[%s]", *arguments)
    assert result.stdout == "".join(f"[{argument}]" for argument in arguments)


def test_an_existing_preload_is_kept_behind_ours():
    other = str(BUILD / "sim/libnvidia-ml.so.1")
    assert environment_under()["LD_PRELOAD"] == str(LIBRARY)
    assert environment_under(LD_PRELOAD="")["LD_PRELOAD"] == str(LIBRARY)
    assert environment_under(LD_PRELOAD=other)["LD_PRELOAD"] == f"{LIBRARY}:{other}"


def test_options_override_variables(tmp_path):
    options = ["--dir", "traces", "--size=2M", "--off", "nvml", "--job", "mine"]
    seen = environment_under(*options, cwd=tmp_path, CUTRACE_SIZE="bad", CUTRACE_JOB="theirs")
    assert {name: value for name, value in seen.items() if name.startswith("CUTRACE_")} == {
        "CUTRACE_DIR": str(tmp_path / "traces"),
        "CUTRACE_SIZE": "2M",
        "CUTRACE_OFF": "nvml",
        "CUTRACE_JOB": "mine",
    }


def test_each_run_is_a_job_unless_a_launcher_names_it():
    assert environment_under()["CUTRACE_JOB"] != environment_under()["CUTRACE_JOB"]
    assert environment_under(CUTRACE_JOB="mine")["CUTRACE_JOB"] == "mine"
    assert "CUTRACE_JOB" not in environment_under(RANK="1")


def test_processes_that_start_elsewhere_share_the_folder_and_the_job(job):
    script = '"$0" -c "$1"; mkdir below; cd below; "$0" -c "$1"'
    command = ["sh", "-c", script, sys.executable, ONE_ALLOCATION]
    job.run(CLI, "run", "--", *command, traced=False, CUTRACE_DIR=None)
    assert [process["devices"][0]["live_bytes"] for process in job.processes()] == [4096, 4096]


@pytest.mark.parametrize("program, library", [("my tools", "my tools"), ("usr/bin", "usr/lib")])
def test_run_finds_its_library_where_it_is_installed(job, program, library):
    link = job.folder / "link"
    link.symlink_to(install(job.folder / program, job.folder / library))
    result = job.run(link, "run", "--", sys.executable, "-c", ONE_ALLOCATION, traced=False)
    assert "LD_PRELOAD" not in result.stderr
    assert job.process()["devices"][0]["live_bytes"] == 4096


@pytest.mark.parametrize(
    "folder, has_library, phrase",
    [("a:b", True, "colon"), ("bin", False, "cannot find libcutrace")],
)
def test_run_does_not_start_a_command_that_it_cannot_trace(job, folder, has_library, phrase):
    cli = install(job.folder / folder, job.folder / folder if has_library else None)
    result = job.run(cli, "run", "--", "echo", "ran", traced=False, status=2)
    assert phrase in result.stderr and result.stdout == ""


@pytest.mark.parametrize("name", ["no-such-command", "./missing", "./plain", "./"])
def test_a_command_that_cannot_run_gets_the_shells_status(tmp_path, name):
    (tmp_path / "plain").touch()
    options = {"cwd": tmp_path, "capture_output": True, "env": {"PATH": "/usr/bin:/bin"}}
    status = subprocess.run(["bash", "-c", name], **options).returncode
    result = cutrace("run", "--", name, status=status, cwd=tmp_path, PATH="/usr/bin:/bin")
    assert status in (126, 127) and result.stderr.startswith(f"cutrace: cannot run {name}: ")


@pytest.mark.parametrize(
    "arguments, phrase",
    [
        ("repot", 'no command named "repot"'),
        ("\x1b[2J", 'no command named "\\x1b[2J"'),
        ("run", "run needs a command"),
        ("run --dir out --", "run needs a command"),
        ("run --dir", "--dir needs a value"),
        ("run --fast echo ran", "run has no option --fast"),
        ("run -x echo ran", "run has no option -x"),
        ("run --help=me", "run has no option --help=me"),
        ("run --size big echo ran", '"big" is not a size'),
        ("run --size 1K echo ran", "not between 1M and 16G"),
        ("run --off tensors echo ran", '"tensors" is none of'),
        ("report --jsn", "report has no option --jsn"),
        ("report --json=yes", "report has no option --json=yes"),
        ("report --at", "--at needs a value"),
        ("report --at noon", '"noon"'),
        ("report --rank one", "--rank takes a number"),
        ("report --rank 1x", "--rank takes a number"),
        ("report --rank -18446744073709551615", "--rank takes a number"),
        ("report --rank 4294967296", "--rank takes a number"),
        ("report first second", "give one PATH"),
        ("report missing", "missing"),
        ("timeline --json --csv", "--csv"),
        ("timeline missing", "missing"),
        ("doctor --fix", "doctor has no option --fix"),
    ],
)
def test_bad_usage_is_one_line_and_status_2(tmp_path, arguments, phrase):
    result = cutrace(*arguments.split(), status=2, cwd=tmp_path)
    (line,) = result.stderr.splitlines()
    assert line.startswith("cutrace: ") and phrase in line and result.stdout == ""


def test_every_command_listed_has_its_help():
    usage = cutrace("--help").stdout
    assert cutrace(status=2).stderr == usage
    commands = re.findall(r"^  (\w+) ", usage, re.M)
    assert {"run", "report", "timeline", "doctor"} <= set(commands)
    for command in commands:
        assert cutrace(command, "--help").stdout.startswith(f"usage: cutrace {command} ")


def test_the_version_is_the_headers():
    header = (ROOT / "include/cutrace.h").read_text()
    version = re.search(r'CUTRACE_VERSION "(.*)"', header)[1]
    assert cutrace("--version").stdout.startswith(f"cutrace {version} ")


@pytest.mark.parametrize("arguments", [["--version"], ["run", "--help"]])
def test_output_that_cannot_be_written_is_an_error(arguments):
    with open("/dev/full", "w") as full:
        result = subprocess.run(
            [CLI, *arguments], stdout=full, stderr=subprocess.PIPE, env=clean_environment()
        )
    assert result.returncode == 2 and b"No space left" in result.stderr
