"""cutrace.start(), which loads the recorder into a Python that has no preload."""

import json
import shutil
import sys

import pytest
from support.harness import ALLOCATE, BUILD, CLI, LIBRARY, MIB, ROOT, TESTS, cutrace, recorder_lines
from support.interpreters import builds, each_version
from support.loading import ROUTES, client

PATHS = {"PYTHONPATH": f"{ROOT / 'python'}:{ALLOCATE.parent}:{TESTS}", "PYTHONDONTWRITEBYTECODE": 1}
START = "import cutrace\nassert cutrace.start() and cutrace.is_preloaded()\n"
LEDGER = "from support.sim_ledger import read_ledger\nprint('ledger', read_ledger().allocated)"


def run_python(job, program, python=sys.executable, **options):
    defaults = PATHS | {"traced": False, "PATH": f"{BUILD}:/usr/bin:/bin"}
    return job.run(python, "-c", f"import ctypes, os, sys\n{program}", **defaults | options)


def live_bytes(job):
    process = job.process()
    assert process["exact"] and len(process["notes"]) == 1, process["notes"]  # that it is simulated
    return process["devices"][0]["live_bytes"]


@each_version()
def test_it_records_in_every_python(job, version):
    program = f"{START}import allocate\nallocate.use_gpu(0)\nallocate.allocate(6)"
    run_python(job, program, builds(version)[0])
    assert live_bytes(job) == 6 * MIB
    assert job.process()["layers"] == ["driver", "native", "python"]


@pytest.mark.parametrize("when", ["before", "after"])
@pytest.mark.parametrize("scope", ["RTLD_LOCAL", "RTLD_GLOBAL"])
@pytest.mark.parametrize("kind", ["12", "static"])
def test_a_library_is_seen_whether_it_was_loaded_before_or_after(job, kind, scope, when):
    """A static runtime, as in cuBLAS and NCCL, reaches the driver only through dlsym."""
    load = f"library = ctypes.CDLL({str(client(kind))!r}, ctypes.{scope})\n"
    calls = "library.take(b'4194304')\nlibrary.take_async(b'2097152')\n"
    program = (load + START if when == "before" else START + load) + calls + LEDGER
    assert f"ledger {6 * MIB}\n" in run_python(job, program).stdout
    assert live_bytes(job) == 6 * MIB


def test_each_library_keeps_its_own_runtime(job):
    old, new = (f"ctypes.CDLL({str(client(kind))!r})" for kind in ("11.0", "13"))
    program = f"old = {old}\n{{}}new = {new}\nold.fail(b'old')\nnew.fail(b'new')"
    plain, started = (run_python(job, program.format(start)).stdout for start in ("", START))
    assert started == plain and "old: runtime 11000" in plain and "new: runtime 13000" in plain


@pytest.mark.parametrize("preload", [None, "libcudart.so.13", ROUTES / "other-chaining.so"])
def test_a_probe_finds_what_it_would_without_the_recorder(job, preload):
    names = ["cudaMalloc", "cuMemAlloc_v2", "cuInit", "dlsym", "puts", "nothing"]
    probe = f"print([hasattr(ctypes.CDLL(None), name) for name in {names}])"
    plain, started = (run_python(job, s + probe, LD_PRELOAD=preload) for s in ("", START))
    assert (started.stdout, started.stderr) == (plain.stdout, plain.stderr)


def test_a_runtime_that_is_preloaded_does_not_hide_its_calls(job):
    program = f"{START}ctypes.CDLL({str(client('13'))!r}).take(b'4194304')"
    run_python(job, program, LD_PRELOAD="libcudart.so.13", CUSIM_RUNTIME_BYPASS=1)
    assert live_bytes(job) == 4 * MIB


@pytest.mark.parametrize(("ending", "status"), [("os._exit(3)", 3), ("sys.exit(4)", 4)])
def test_the_end_is_recorded_and_the_verdict_comes_last(job, ending, status):
    program = f"{START}import allocate\nallocate.use_gpu(0)\nallocate.allocate(999999)\n{ending}"
    result = run_python(job, program, status=status)
    assert "full report in" in result.stderr.splitlines()[-1]
    assert job.process()["ended"] == "exit"


def test_it_refuses_once_cuda_is_in_use(job):
    program = """
import allocate, cutrace
allocate.use_gpu(0)
before = dict(os.environ)
print(cutrace.start(), cutrace.is_preloaded(), os.environ == before)
assert allocate.allocate(2) and not allocate.allocate(999999)
cutrace.report()
"""
    result = run_python(job, program)
    refusal, report = result.stderr.splitlines()
    assert result.stdout == "False False True\n" and not job.out.exists()
    assert "nothing is recorded. CUDA is in use already" in refusal and "Restart" in refusal
    assert "cutrace.start()" in report


def test_it_refuses_once_the_drivers_functions_may_have_been_looked_up(job):
    """Bindings look them all up at once, which needs no cuInit, and call them directly later."""
    program = """
allocate = ctypes.CDLL("libcuda.so.1").cuMemAlloc_v2
import cutrace
print(cutrace.start())
"""
    result = run_python(job, program)
    assert result.stdout == "False\n" and "CUDA is in use already" in result.stderr


def test_a_driver_that_is_only_preloaded_is_not_in_use(job):
    program = f"{START}ctypes.CDLL({str(client('13'))!r}).take(b'4194304')"
    run_python(job, program, LD_PRELOAD="libcuda.so.1")
    assert live_bytes(job) == 4 * MIB


@pytest.mark.parametrize("preloaded", [False, True])
def test_starting_again_changes_nothing(job, preloaded):
    program = f"""{START}
import allocate
allocate.use_gpu(0)
allocate.allocate(2)
{START}
allocate.allocate(4)
print(os.environ["LD_PRELOAD"])
"""
    result = run_python(job, program, traced=preloaded)
    assert (result.stdout, result.stderr) == (f"{LIBRARY}\n", "")
    assert live_bytes(job) == 6 * MIB


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_workers_are_recorded_in_the_first_folder(job, method):
    (job.folder / "other").mkdir()
    (job.folder / "job.py").write_text(f"""
import multiprocessing, os

def work(mebibytes):
    import allocate
    allocate.use_gpu(0)
    allocate.allocate(mebibytes)

if __name__ == "__main__":
    import cutrace
    cutrace.start()
    os.chdir("other")
    for size in (2, 4):
        worker = multiprocessing.get_context("{method}").Process(target=work, args=(size,))
        worker.start()
        worker.join()
    cutrace.report()
""")
    settings = PATHS | {"CUTRACE_DIR": None, "PATH": f"{BUILD}:/usr/bin:/bin"}
    result = job.run(sys.executable, job.folder / "job.py", traced=False, **settings)
    assert sorted(p["devices"][0]["live_bytes"] for p in job.processes()) == [2 * MIB, 4 * MIB]
    assert result.stdout == job.text()


def test_the_report_is_of_this_process_and_of_this_moment(job):
    job.run(sys.executable, ALLOCATE, "hold=10")
    program = f"""{START}
cutrace.report()
import allocate
allocate.use_gpu(0)
kept = allocate.allocate(6)
cutrace.report()
print("=====")
allocate.free(kept)
allocate.allocate(2)
cutrace.report(at="end")
cutrace.report("absent")
"""
    result = run_python(job, program)
    at_peak, at_end = result.stdout.split("=====")
    assert "6.00 MiB  allocated" in at_peak and "2.00 MiB  allocated" in at_end
    assert "10.00 MiB" not in result.stdout
    too_early, absent = recorder_lines(result.stderr)
    assert "no trace yet" in too_early and "absent" in absent


def lay_out(prefix, module, library):
    for file, folder in [(CLI, "bin"), (LIBRARY, library), (BUILD / "libunwind.so.8", library)]:
        (prefix / folder).mkdir(parents=True, exist_ok=True)
        shutil.copy(file, prefix / folder)
    shutil.copytree(ROOT / "python", prefix / module, dirs_exist_ok=True)
    return {"PYTHONPATH": f"{prefix / module}:{ALLOCATE.parent}", "PATH": "/usr/bin:/bin"}


@pytest.mark.parametrize(
    ("module", "library"),
    [
        ("lib/python3.12/site-packages", "libexec"),
        ("lib/python3.12/dist-packages", "libexec"),
        (".", "libexec"),
        ("share/cutrace/python", "lib"),
    ],
)
def test_the_module_finds_its_own_files_with_nothing_on_the_path(job, module, library):
    settings = lay_out(job.folder / "my tools", module, library)
    child = f"[sys.executable, {str(ALLOCATE)!r}, 'hold=2']"
    result = run_python(
        job, f"{START}import subprocess\nsubprocess.run({child})\ncutrace.report()", **settings
    )
    assert "2.00 MiB  allocated" in result.stdout and result.stderr == ""


@pytest.mark.parametrize(
    ("folder", "content", "cause"),
    [("a:b", ..., "colon"), ("lost", None, "was not found"), ("cut", b"\x7fELF", "too short")],
)
def test_a_library_that_cannot_be_used_is_named(job, folder, content, cause):
    lay_out(job.folder / folder, ".", "libexec")
    library = job.folder / folder / "libexec/libcutrace.so"
    if content is not ...:
        library.write_bytes(content) if content else library.unlink()
    program = f"sys.path.insert(0, {folder!r})\nimport cutrace\nprint(cutrace.start())"
    result = run_python(job, program, PATH="/usr/bin:/bin")
    assert result.stdout == "False\n"
    assert result.stderr.startswith("cutrace: nothing is recorded.") and cause in result.stderr


def test_other_threads_may_load_libraries_meanwhile(job):
    program = f"""
import threading, _ctypes
stop = threading.Event()
def churn():
    while not stop.is_set():
        library = ctypes.CDLL({str(client("12"))!r}, ctypes.RTLD_GLOBAL)
        assert library.take
        _ctypes.dlclose(library._handle)
threads = [threading.Thread(target=churn) for _ in range(3)]
[thread.start() for thread in threads]
{START}
stop.set()
[thread.join() for thread in threads]
ctypes.CDLL({str(client("12"))!r}).take(b"2097152")
"""
    assert run_python(job, program).stderr == ""
    assert json.loads(cutrace("report", job.out, "--json").stdout)["processes"]
    assert live_bytes(job) == 2 * MIB
