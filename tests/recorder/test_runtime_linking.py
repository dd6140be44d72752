"""Every way that a program or its libraries can be linked to the runtime."""

import pytest
from support.loading import ROUTES, assert_recorded, client, run_as_untraced

RELEASES = {"10.2": 10000, "11.0": 11000, "12": 12000, "13": 13000}
INVALID_VALUE = 1

with_and_without_bypass = pytest.mark.parametrize("bypass", [0, 1], ids=["nested", "bypass"])


def failure_line(version):
    return f"error: runtime {version} gave {INVALID_VALUE} and keeps {INVALID_VALUE}"


def use(library, size):
    return "call", library, "take", size, "call", library, "fail", "error"


def failure_lines(stdout):
    return [line for line in stdout.splitlines() if line.startswith("error:")]


@with_and_without_bypass
@pytest.mark.parametrize("scope", ["local", "global"])
@pytest.mark.parametrize("release", RELEASES)
def test_a_shared_runtime(job, release, scope, bypass):
    library = client(release)
    words = [scope, library, *use(library, 1000), "call", library, "take_by_scope", 200]
    words += ["call", library, "take_by_handle", 30, "call", library, "take_in_a_tail_call", 4]
    stdout = run_as_untraced(job, *words, "ledger", CUSIM_RUNTIME_BYPASS=bypass)
    assert failure_lines(stdout) == [failure_line(RELEASES[release])]
    assert_recorded(job, stdout, [1000, 200, 30, 4])


@with_and_without_bypass
@pytest.mark.parametrize("scope", ["local", "global"])
def test_each_library_keeps_its_own_runtime(job, scope, bypass):
    words = [word for release in RELEASES for word in (scope, client(release))]
    words += [word for release, size in RELEASES.items() for word in use(client(release), size)]
    stdout = run_as_untraced(job, *words, "ledger", CUSIM_RUNTIME_BYPASS=bypass)
    assert failure_lines(stdout) == [failure_line(version) for version in RELEASES.values()]
    assert_recorded(job, stdout, RELEASES.values())


def test_a_program_keeps_its_runtime_when_another_is_preloaded(job):
    options = {"program": ROUTES / "program-12", "after": [ROUTES / "libcudart.so.11.0"]}
    stdout = run_as_untraced(job, *use("", 1000), "ledger", **options)
    assert failure_lines(stdout) == [failure_line(12000)]
    assert_recorded(job, stdout, [1000])


def test_a_library_that_names_no_runtime_gets_its_groups(job):
    library = client("underlinked")
    words = ["local", client("11.0"), "local", ROUTES / "group.so", *use(library, 1000)]
    stdout = run_as_untraced(job, *words, "call", library, "take_by_scope", 200, "ledger")
    assert failure_lines(stdout) == [failure_line(12000)]
    assert_recorded(job, stdout, [1000, 200])


def test_a_static_runtime_beside_a_shared_one(job):
    static, shared = client("static"), client("12")
    words = ["global", shared, "local", static, *use(static, 1000), *use(shared, 200)]
    stdout = run_as_untraced(job, *words, "call", static, "take_async", 30, "ledger")
    assert failure_lines(stdout) == [failure_line(13000), failure_line(12000)]
    assert_recorded(job, stdout, [1000, 200, 30])


@with_and_without_bypass
def test_runtimes_that_are_unloaded_and_replaced(job, bypass):
    """Each library frees in its destructor, and the next tends to get its addresses."""
    words, releases = [], [*RELEASES] * 2
    for release in releases:
        words += ["local", client(release), *use(client(release), 1000), "close", client(release)]
    words += ["local", client("12"), "call", client("12"), "take_async", 30, "ledger"]
    stdout = run_as_untraced(job, *words, FREE_AT_UNLOAD=1, CUSIM_RUNTIME_BYPASS=bypass)
    assert stdout.count("cudaFree 0\nstill loaded: 0\n") == len(releases)
    assert failure_lines(stdout) == [failure_line(RELEASES[release]) for release in releases]
    assert_recorded(job, stdout, [30])
