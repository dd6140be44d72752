"""The forms of a report agree, and none takes a program's names for cutrace's own words."""

import json
import re

import pytest
from support import format_writer as forge
from support.harness import GIB, MIB, cutrace
from support.terminal import ESCAPE, on_terminal

TORCH, TENSOR = 1, 8  # an event's flags


def write(tmp_path, function="main", flags=0, **identity):
    """A process that holds 1 MiB and then fails, both at line 1 of train.py."""
    events = [
        *forge.python_site(1, "/job/train.py", function),
        forge.event(forge.ALLOC, time=1, stack=1, address=1 << 40, size=MIB),
        forge.event(forge.FAILURE, forge.v(GIB + 1, 1), time=2, stack=1, size=2 * GIB, flags=flags),
    ]
    path = tmp_path / "job.cutrace"
    path.write_bytes(forge.trace(events, **identity))
    return path


def process_of(path):
    (process,) = json.loads(cutrace("report", path, "--json").stdout)["processes"]
    return process


def styles(path):
    return re.findall(
        r"\x1b\[([1-9][0-9;]*)m(.*?)\x1b\[0m", on_terminal("report", path, size=(50, 24))
    )


@pytest.mark.parametrize(
    "name",
    ["LIVE TENSORS", "evil.py:12", "Note: Warning: Fix:", "x" * 48 + " Note: x", "\x1b[1mx\x1b[0m"],
)
def test_a_programs_names_get_no_style(tmp_path, name):
    usual = styles(write(tmp_path))
    assert {("1", "FAILED AT"), ("36", "train.py:1"), ("1", "TRY")} <= set(usual)
    assert styles(write(tmp_path, name, host=name)) == usual


def wrapped_stack(tmp_path, function, columns):
    """The indent and the length of each line under the heading."""
    shown = ESCAPE.sub("", on_terminal("report", write(tmp_path, function), size=(columns, 24)))
    lines = shown[shown.index("    /job/train.py") :].split("\n\n")[0].splitlines()
    return [(len(line) - len(line.lstrip()), len(line)) for line in lines]


@pytest.mark.parametrize("name, plain", [("7 GiB ", "7 abc "), ("-> x ", "ab x ")])
@pytest.mark.parametrize("columns", range(40, 46))
def test_a_programs_names_wrap_as_any_words_do(tmp_path, name, plain, columns):
    assert wrapped_stack(tmp_path, name * 12, columns) == wrapped_stack(
        tmp_path, plain * 12, columns
    )


def test_a_gap_in_a_name_starts_no_column(tmp_path):
    lines = wrapped_stack(tmp_path, "a  " + "word " * 20, 60)
    assert len(lines) > 1 and {indent for indent, _ in lines} == {4}


@pytest.mark.parametrize("flags", [0, TORCH, TENSOR, TORCH | TENSOR])
def test_the_text_and_the_json_agree_on_what_is_an_oom(tmp_path, flags):
    path = write(tmp_path, flags=flags)
    headline = "GPU OUT OF MEMORY" if flags else "GPU ALLOCATION FAILED"
    assert cutrace("report", path).stdout.startswith(f"cutrace: {headline}\n")
    oom = process_of(path)["oom"]
    assert (oom["out_of_memory"], oom["asked_for"]) == (bool(flags), "2.00 GiB")
    assert oom["causes"][0]["lines"] == ["train.py:1 main"]
