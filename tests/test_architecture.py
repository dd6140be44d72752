"""The folders of src/ depend on each other as the table in docs/architecture.md says."""

import re

import pytest
from support.harness import ROOT

SOURCE = ROOT / "src"
TABLE = (ROOT / "docs/architecture.md").read_text().partition("| Folder in")[2].partition("\n\n")[0]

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
