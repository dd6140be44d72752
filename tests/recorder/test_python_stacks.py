"""The Python frames in a trace, against the interpreter's own, on every supported version."""

import ast
import functools
import re
import tempfile
from collections import Counter

import pytest
from support.harness import PROGRAMS, Job, recorder_lines, sample
from support.interpreters import READER, builds, command, each_version, minor

FRAME_LIMIT = 512

# Has glibc fill freed memory with a pattern that is no address.
SPOIL = "glibc.malloc.perturb=165:glibc.malloc.tcache_count=0"

SHAPES = """generators coroutines executed names reused_addresses small_scopes multiple_lines
    large_function threads through_native_code tracing destructors deep_recursion""".split()


def as_shown(text):
    """Reports spell undecodable bytes and control characters as \\xNN."""
    text = text.encode("utf-8", "surrogateescape").decode("utf-8", "backslashreplace")
    return re.sub(r"[\x00-\x1f\x7f]", lambda match: f"\\x{ord(match[0]):02x}", text)


def noted(stdout):
    """By case, the bytes that the program says that each stack took."""
    cases, case = {}, None
    for entry in map(ast.literal_eval, stdout.splitlines()):
        if isinstance(entry, str):
            case = entry
            continue
        size, stack = entry
        frames = tuple((as_shown(file), as_shown(name), line or None) for file, name, line in stack)
        cases.setdefault(case, Counter())[frames[:FRAME_LIMIT], len(frames) > FRAME_LIMIT] += size
    return cases


def python_frames(site):
    frames = (frame for frame in site["stack"] if frame["kind"] == "python")
    return tuple((frame["file"], frame["function"], frame["line"]) for frame in frames)


def live_sites(job):
    return job.process("--at", "end")["devices"][0]["live_sites"]


def recorded(sites):
    totals = Counter()
    for site in sites:
        totals[python_frames(site), site["stack_truncated"]] += site["bytes"]
    return totals


@functools.cache
def run_shapes(python):
    """One run serves all the cases. Up to 3.10, deep recursion cuts the native stack short too."""
    with tempfile.TemporaryDirectory() as folder:
        job = Job(folder)
        result = job.run(*command(python, "shapes.py", *SHAPES))
        assert result.stderr == ""
        return noted(result.stdout), live_sites(job)


@pytest.mark.parametrize("shape", SHAPES)
@each_version()
def test_frames_equal_the_traceback(version, shape):
    for python in builds(version):
        cases, sites = run_shapes(python)
        expected, found = cases[shape], recorded(sites)
        if shape == "deep_recursion" and minor(version) <= 10:
            # Every call is a native one too, so the native stack is cut first.
            deep = Counter()
            for (frames, _), size in expected.items():
                deep[frames, True] += size
            expected = deep
        assert {stack: found[stack] for stack in expected} == expected
        assert found.total() == sum(case.total() for case in cases.values())


@each_version()
def test_native_frames_lie_between_the_python_frames_that_they_join(version):
    for python in builds(version):
        _, sites = run_shapes(python)
        stacks = ([frame["function"] or "" for frame in site["stack"]] for site in sites)
        (stack,) = (names for names in stacks if "compare" in names)
        sort = next(i for i, name in enumerate(stack) if "qsort" in name)
        assert stack.index("ffi_call") < stack.index("allocate") < stack.index("compare") < sort
        assert sort < stack.index("through_native_code") < stack.index("<module>")


@each_version()
def test_allocations_during_shutdown(tmp_path, version):
    status = 77
    for number, python in enumerate(builds(version)):
        job = Job(tmp_path / str(number))
        result = job.run(*command(python, "shutdown.py", status), status=status)
        assert result.stderr.splitlines() == ["finalizing"] * 2
        expected = noted(result.stdout)[None]
        assert len(result.stdout.splitlines()) == 3
        assert recorded(live_sites(job)) == expected + Counter({((), False): status})


@each_version()
def test_daemon_threads_that_allocate_at_exit(tmp_path, version):
    for number, python in enumerate(builds(version)):
        job = Job(tmp_path / str(number))
        result = job.run(*command(python, "daemon_allocations.py"))
        assert recorder_lines(result.stderr) == []
        expected, found = noted(result.stdout)[None], recorded(live_sites(job))
        assert len(expected) == 3 and {stack: found[stack] for stack in expected} == expected


@each_version()
def test_a_walk_survives_finalization_freeing_its_thread(job, version):
    for python in builds(version) * sample(1, 3):
        result = job.run(*command(python, "daemons.py", READER), traced=False, GLIBC_TUNABLES=SPOIL)
        assert result.stderr == ""


@pytest.mark.parametrize("order", ["first", "second"])
@pytest.mark.parametrize("version", ["3.7", "3.10", "3.11"])
def test_reused_addresses_beside_a_profiler_that_wraps_the_destructor(tmp_path, version, order):
    for number, python in enumerate(builds(version)):
        job = Job(tmp_path / str(number))
        result = job.run(*command(python, "profilers.py", PROGRAMS / "python_profiler.so", order))
        expected = noted(result.stdout)[None]
        assert len(expected) >= 60 and recorded(live_sites(job)) == expected


@each_version(since=13)
def test_subinterpreters_that_number_their_code_alike(tmp_path, version):
    for number, python in enumerate(builds(version)):
        job = Job(tmp_path / str(number))
        result = job.run(*command(python, "subinterpreters.py"))
        expected = noted(result.stdout)[None]
        assert len(expected) == 4 and recorded(live_sites(job)) == expected
