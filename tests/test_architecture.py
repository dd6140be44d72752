"""The folders of src/ depend on each other as the architecture page's table says, and within a
folder no modules depend on each other in a circle. A module is a .c file with its .h."""

import os
import re
import subprocess
from collections import defaultdict
from graphlib import TopologicalSorter

import pytest
from support.harness import BUILD, ROOT

SOURCE = ROOT / "src"
C_LOCALE = {**os.environ, "LC_ALL": "C"}
TABLE = (
    (ROOT / "docs/contributing/architecture.md")
    .read_text()
    .partition("| Folder in")[2]
    .partition("\n\n")[0]
)

# From the top down.
FOLDERS = [
    folder
    for names in re.findall(r"^\| (`.+?`) \|", TABLE, re.M)
    for folder in re.findall(r"`([\w/]+)`", names)
]


def includes(folder):
    """Each C file with each header that it includes from src/."""
    for path in sorted((SOURCE / folder).glob("*.[ch]")):
        for header in re.findall(r'^\s*#\s*include "([^"]+/[^"]+)"', path.read_text(), re.M):
            yield path.relative_to(SOURCE), (SOURCE / header).relative_to(SOURCE)


def test_the_table_lists_every_folder():
    assert set(FOLDERS) == {str(p.parent.relative_to(SOURCE)) for p in SOURCE.rglob("*.[ch]")}
    assert len([path for path in SOURCE.iterdir() if path.is_dir()]) <= 8


@pytest.mark.parametrize("folder", FOLDERS)
def test_a_folder_includes_only_those_above_it_in_its_own_binary(folder):
    allowed = FOLDERS[: FOLDERS.index(folder) + 1]
    if not folder.startswith("recorder"):
        allowed = [other for other in allowed if not other.startswith("recorder")]
    found = list(includes(folder))
    assert found
    assert [(file, header) for file, header in found if str(header.parent) not in allowed] == []


def assert_no_circle(uses):
    """Takes pairs of files, of which the first uses the second. A CycleError names the circle."""
    graph = defaultdict(set)
    for pair in uses:
        user, used = (str(path.with_suffix("")) for path in pair)
        graph[user] |= {used} - {user}
    assert graph
    TopologicalSorter(graph).prepare()


@pytest.mark.parametrize("folder", FOLDERS)
def test_no_modules_include_each_other_in_a_circle(folder):
    assert_no_circle(includes(folder))


def test_no_modules_of_the_recorder_call_each_other_in_a_circle():
    """The linker's view, which also shows a function that is declared in another module's header.
    Only hidden symbols count, since a call of the C library may come to one of our exports."""
    homes, wanted = {}, []
    for source in (SOURCE / "recorder").rglob("*.c"):
        module = source.relative_to(SOURCE)
        command = ["readelf", "-sW", BUILD / "obj/src" / module.with_suffix(".o")]
        table = subprocess.check_output(command, text=True)
        homes |= dict.fromkeys(re.findall(r"GLOBAL +HIDDEN .*\d (\w+)$", table, re.M), module)
        wanted += [(module, name) for name in re.findall(r" UND (\w+)$", table, re.M)]
    assert_no_circle((module, homes[name]) for module, name in wanted if name in homes)


def test_only_the_model_writes_the_model(tmp_path):
    """Compiles everyone else against a header in which the model's own fields are constant."""

    def constant(struct):
        return re.sub(r"^    (?=\w)(?!.*\*\w)", "    const ", struct[0], flags=re.M)

    header = tmp_path / "core/model/state.h"
    header.parent.mkdir(parents=True)
    state = (SOURCE / "core/model/state.h").read_text()
    header.write_text(re.sub(r"(?ms)^struct (model|device) \{.*?^\};", constant, state))

    def writes(sources):
        flags = ["-fsyntax-only", "-D_GNU_SOURCE", f"-I{tmp_path}", "-Isrc", "-Iinclude"]
        errors = subprocess.run(
            ["gcc", *flags, *sources], cwd=ROOT, env=C_LOCALE, capture_output=True, text=True
        ).stderr
        return re.findall(r".*(?:read-only member|read-only object|discards 'const').*", errors)

    owners = [SOURCE / "core/model", SOURCE / "core/checkpoint"]
    others = [path for path in SOURCE.rglob("*.c") if path.parent not in owners]
    assert writes([SOURCE / "core/model/model.c"])
    assert writes(path for path in others if re.search("model|device", path.read_text())) == []
    assert [path for path in others if "tables[" in path.read_text()] == []
