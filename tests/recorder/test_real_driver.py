"""The table of hooks, held against NVIDIA's own libcuda.so.1.

That library answers look-ups with no GPU, and what it returns is one of its exports. The export's
name, such as cuCtxCreate_v3, thus tells the ABI that a name, a version and flags really get.
"""

import json
import os
import re
import subprocess
import sys
from collections import defaultdict, namedtuple
from pathlib import Path

import pytest
from support.harness import LIBRARY, ROOT, Job

ROUTES = ROOT / "tests/programs/routes"
CACHE = Path(os.environ.get("CUTRACE_TEST_CACHE", Path.home() / ".cache/cutrace"))
DRIVER = "libcuda.so.1"

Row = namedtuple("Row", "look_up_name version handler")
Function = namedtuple("Function", "file name result")


def read_rows():
    table = (ROOT / "src/recorder/hooks/hook_table.h").read_text().replace("\\\n", "")
    rows = re.findall(r'X\((cu[A-Z]\w+),\s*(?:"(\w+)"|NULL),\s*(\d+),\s*(\w+)\)', table)
    assert len(rows) == len(re.findall(r"X\(cu[A-Z]", table))
    return {name: Row(asked, int(version), handler) for name, asked, version, handler in rows}


ROWS = read_rows()
LOOK_UP_NAMES = sorted({row.look_up_name for row in ROWS.values()} - {""})


def base_name(export):
    return re.sub(r"(_v\d+)?(_pt[sd][zs])?$", "", export)


def functions_of(library, *options):
    listing = subprocess.check_output(["nm", "--defined-only", *options, library], text=True)
    return {int(at, 16): name for at, name in re.findall(r"^(\w+) [Tt] (\w+)$", listing, re.M)}


def hook_of(function):
    """Our function's row. A wrapper's symbol ends with the row's name."""
    assert function.file == LIBRARY.name, function
    return re.search(r"cu[A-Z]\w+", function.name)[0]


class Answers:
    """What one driver gives, without the recorder (`plain`) and with it (`traced`)."""

    def __init__(self, path, folder):
        self.names = {DRIVER: functions_of(path, "--dynamic"), LIBRARY.name: functions_of(LIBRARY)}
        self.exports = set(self.names[DRIVER].values())
        self.job = Job(folder, "real")
        asked = [",".join(LOOK_UP_NAMES), ",".join(ROWS)]
        command = [sys.executable, ROUTES / "real_driver.py", path, *asked]
        self.command = command
        runs = [self.job.run(*command, traced=traced) for traced in (False, True)]
        assert runs[0].stderr == runs[1].stderr
        self.plain, self.traced = (json.loads(run.stdout) for run in runs)
        self.version = self.plain["version"]
        # (the driver's function, what the job gets in its place) -> the look-ups that give them
        self.pairs = defaultdict(list)
        for (question, _, real), (_, _, given) in self.look_ups():
            self.pairs[self.function(real), self.function(given)].append(question)

    def look_ups(self):
        return zip(self.plain["look_ups"], self.traced["look_ups"], strict=True)

    def function(self, described):
        if described is None:
            return None
        file, offset, result = described
        return Function(file, self.names[file][offset], result)


@pytest.fixture(scope="module", params=(ROUTES / "drivers.txt").read_text().split())
def answers(request, tmp_path_factory):
    prefix = CACHE / f"driver-{request.param}"
    if not (prefix / "ready").exists():
        pytest.skip(
            f"NVIDIA's driver library for CUDA {request.param} is not installed; "
            "`make drivers` fetches it"
        )
    return Answers(prefix / "cuda-compat" / DRIVER, tmp_path_factory.mktemp("driver"))


def test_a_look_up_succeeds_and_fails_as_untraced(answers):
    assert [plain[0] for plain, traced in answers.look_ups() if plain[:2] != traced[:2]] == []
    assert [asked for (real, given), asked in answers.pairs.items() if not real and given] == []
    assert not answers.job.out.exists()


def test_each_look_up_gets_a_hook_of_the_abi_that_the_driver_returns(answers):
    reached = set()
    for (real, given), asked in answers.pairs.items():
        if real and real.name in ROWS:
            hook, own = hook_of(given), ROWS[real.name]
            # A variant with no name for look-ups is served by a row that reads it in the same way.
            assert hook == real.name or not own.look_up_name, asked[0]
            assert base_name(hook) == base_name(real.name), asked[0]
            assert ROWS[hook].handler == own.handler, asked[0]
            assert given.result == real.result, asked[0]
            reached.add(real.name)
        else:
            assert given == real, asked[0]
    assert reached == ROWS.keys() & answers.exports


def test_no_two_functions_share_a_wrapper(answers):
    given = [given for _, given in answers.pairs]
    assert len(given) == len(set(given))


def test_a_rows_version_is_the_first_that_gives_its_function(answers):
    first = {}
    for (real, _), asked in answers.pairs.items():
        if real:
            first[real.name] = min(
                first.get(real.name, 99999), *(question[1] for question in asked)
            )
    rows = {
        n: r.version for n, r in ROWS.items() if r.look_up_name and r.version <= answers.version
    }
    assert {name: first.get(name) for name in rows} == rows


def test_every_form_of_a_hooked_call_has_a_hook_from_the_first_row_on(answers):
    """The older forms have their reasons in tests/recorder/unhooked_calls.txt."""
    forms = {export for export in answers.exports if base_name(export) in LOOK_UP_NAMES}
    for (real, _), asked in answers.pairs.items():
        if real:
            name, newest = max(question[:2] for question in asked)
            if newest < min(row.version for row in ROWS.values() if row.look_up_name == name):
                forms.discard(real.name)
            else:
                forms.add(real.name)
    assert forms - ROWS.keys() == set()


@pytest.mark.parametrize("route", ["by_handle", "by_scope"])
def test_dlsym_gives_each_names_own_hook(answers, route):
    for name in ROWS:
        real, given = (
            answers.function(run[route][name]) for run in (answers.plain, answers.traced)
        )
        if real:
            assert (hook_of(given), given.result) == (name, real.result)
        else:
            assert given is None, name


def test_the_driver_has_every_function_that_the_recorder_asks(answers):
    asked = set(
        re.findall(r'\] = "(cu[A-Z]\w+)"', (ROOT / "src/recorder/capture/driver.c").read_text())
    )
    assert "cuMemGetInfo_v2" in asked
    assert asked <= answers.exports


def test_a_late_start_beside_a_loaded_driver_gives_the_same_hooks(answers):
    """Until cuInit the driver has given nothing out, and asking must not count as a use."""
    program = """
import cutrace, runpy, sys
del sys.argv[0]
assert cutrace.start()
runpy.run_path(sys.argv[0])
"""
    settings = {"PYTHONPATH": ROOT / "python", "PATH": LIBRARY.parent, "traced": False}
    settings["LD_PRELOAD"] = answers.command[2]
    result = answers.job.run(sys.executable, "-c", program, *answers.command[1:], **settings)
    assert json.loads(result.stdout) == answers.traced
