"""The tests are arranged as docs/contributing/testing.md says."""

import ast
import re

from support.harness import ROOT, TESTS

COMPONENTS = {folder.name for folder in (ROOT / "src").iterdir() if folder.is_dir()}
WITH_OWN_COMMANDS = {"gpu", "launchers", "matrix", "packaging"}

# The traced programs stand for users' code, which may do as it likes.
MODULES = [
    path.relative_to(TESTS)
    for path in TESTS.rglob("*.py")
    if not {"programs", "public", "fixtures"} & set(path.relative_to(TESTS).parts)
]


def nodes(module):
    return ast.walk(ast.parse((TESTS / module).read_text()))


def test_every_test_is_in_a_folder_that_some_command_runs():
    tests = [
        path.relative_to(TESTS) for kind in ("py", "c") for path in TESTS.rglob(f"test_*.{kind}")
    ]
    folders = {path.parts[0] for path in tests if path.parent.name}
    assert folders == COMPONENTS | {"sim"} | WITH_OWN_COMMANDS


def test_no_module_edits_the_path_and_only_a_rerun_imports_tests():
    reruns = ("gpu/", "core/causes/test_live_torch.py")
    assert len(MODULES) > 100
    for module in MODULES:
        for node in nodes(module):
            if isinstance(node, ast.Attribute) and node.attr == "path":
                assert ast.unparse(node) != "sys.path", module
            if isinstance(node, ast.ImportFrom) and ".test_" in f".{node.module}":
                assert str(module).startswith(reruns), module


def test_every_path_under_tests_that_the_manual_names_exists():
    pages = [ROOT / "README.md", *(ROOT / "docs").rglob("*.md")]
    named = {
        path for page in pages for path in re.findall(r"\btests/[\w./*-]*[\w*]", page.read_text())
    }
    assert "tests/sim/run" in named
    assert [path for path in named if not any(ROOT.glob(path))] == []
