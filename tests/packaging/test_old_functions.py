"""The sources call nothing that the portable build, which takes minutes, would lack."""

import re

from support.harness import BUILD, CLI
from support.installed import run

# The headers of an old glibc turn these into calls of __xstat and its kin.
ONCE_MACROS = {"stat", "fstat", "lstat", "fstatat"}


def first_releases():
    """glibc keeps a function under each version that it has had."""
    first = {}
    for library in re.findall(r"lib[cm]\.so\.6 => (\S+)", run("ldd", CLI).stdout):
        listing = run("nm", "--dynamic", "--defined-only", library).stdout
        for name, major, minor in re.findall(r"(\w+)@@?GLIBC_(\d+)\.(\d+)", listing):
            first[name] = min(first.get(name, (99, 0)), (int(major), int(minor)))
    return first


def test_the_sources_call_only_what_glibc_2_17_has():
    first = first_releases()
    listing = run("nm", "--extern-only", *BUILD.glob("obj/src/**/*.o")).stdout
    ours = set(re.findall(r" [TDBR] (\w+)", listing))
    called = (set(re.findall(r" U (?:__isoc23_)?(\w+)", listing)) - ours) & first.keys()
    assert first["reallocarray"] == (2, 26) and "pthread_create" in called
    assert {name for name in called - ONCE_MACROS if first[name] > (2, 17)} == set()
