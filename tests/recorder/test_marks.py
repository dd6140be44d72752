"""include/cutrace.h and the Python module."""

import errno
import subprocess
import sys

import pytest
from support.harness import ALLOCATE, MIB, PROGRAMS, ROOT, recorder_lines


def run_python(job, program, **options):
    path = f"{ROOT / 'python'}:{ALLOCATE.parent}"
    return job.run(
        sys.executable, "-c", f"import allocate, cutrace\n{program}", PYTHONPATH=path, **options
    )


def ranges(process):
    return {r["name"]: (r["times"], r["peak_allocated_bytes"] // MIB) for r in process["ranges"]}


def test_marks_reach_the_report(job):
    result = job.run(PROGRAMS / "marks")

    process = job.process()
    assert (process["oom"]["step"], process["oom"]["ranges"]) == (3, "train > forward")
    assert ranges(process) == {"train": (1, 13), "forward": (2, 13), "\\x1b[2Jupdate": (2, 10)}
    assert ", step 3, in train > forward: asked for" in recorder_lines(result.stderr)[0]
    assert "\x1b" not in job.text()
    (dump,) = job.out.glob("*.dump.txt")
    assert "step 2, in train > forward" in dump.read_text()
    assert "12.00 MiB  allocated" in dump.read_text()


def test_marks_do_nothing_without_the_preload(job):
    plain = job.run(PROGRAMS / "marks", traced=False)

    assert (plain.stdout, plain.stderr) == (f"errno {errno.EDOM}, dlerror clear\n2\n", "")
    assert not job.out.exists()
    assert job.run(PROGRAMS / "marks").stdout == plain.stdout


@pytest.mark.parametrize(
    "compiler", [("cc", "-xc", "-std=c99"), ("c++", "-xc++", "-std=c++11")], ids=["c", "c++"]
)
def test_the_header_stands_alone(compiler):
    flags = ("-Wall", "-Wextra", "-Wpedantic", "-Werror", "-fsyntax-only", f"-I{ROOT}/include", "-")
    source = "#include <cutrace.h>\nint main(void) { cutrace_step(); return 0; }\n"
    assert subprocess.run([*compiler, *flags], input=source, text=True).returncode == 0


@pytest.mark.parametrize("traced", [True, False])
def test_the_python_module(job, traced):
    program = """
allocate.use_gpu(0)

@cutrace.named_range("größe \\udc80")
def grow():
    allocate.allocate(2)
    raise KeyError

for _ in range(3):
    cutrace.step()
    try:
        grow()
    except KeyError:
        allocate.allocate(10)
cutrace.dump()
print(cutrace.is_preloaded())
"""
    assert run_python(job, program, traced=traced).stdout == f"{traced}\n"

    assert job.out.exists() == traced
    if traced:
        assert (job.process()["steps"], ranges(job.process())) == (3, {"größe \\udc80": (3, 26)})
        assert "36.00 MiB  allocated" in next(job.out.glob("*.dump.txt")).read_text()


def test_marks_alone_start_no_trace(job):
    run_python(job, "with cutrace.named_range('a'): cutrace.step(); cutrace.dump()")
    assert not job.out.exists()


def test_endless_names_and_nesting_stay_bounded(job):
    program = """
import contextlib
allocate.use_gpu(0)
allocate.allocate(1)
for index in range(1000):
    with cutrace.named_range(f"batch {index}"):
        pass
with cutrace.named_range("batch 0"):
    with contextlib.ExitStack() as stack:
        for _ in range(100):
            stack.enter_context(cutrace.named_range("batch 1"))
    allocate.allocate(999999)
"""
    run_python(job, program)

    process = job.process()
    assert process["oom"]["ranges"] == "batch 0"
    assert len(process["ranges"]) == 257
    assert ranges(process)["(other names)"] == (1000 - 256, 1)


def test_a_long_name_is_cut_between_characters(job):
    program = """
allocate.use_gpu(0)
with cutrace.named_range("€" * 5000):
    allocate.allocate(1)
"""
    run_python(job, program)
    assert ranges(job.process()) == {"€" * (200 // 3): (1, 1)}
