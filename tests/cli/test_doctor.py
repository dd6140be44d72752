"""cutrace doctor, on machines with one thing or another missing."""

import os
import platform
import select
import shutil
import signal
import sys

import pytest
from support.doctor_output import doctor
from support.harness import BUILD, CLI, LIBRARY, PROGRAMS, Job, cutrace
from support.interpreters import builds

PYTHON = sys.executable  # which has no PyTorch
WITHOUT_TORCH = ["driver", "native", "python", "nvml"]


def write_program(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    path.chmod(0o755)
    return path


def packages(job, **sources):
    """A PYTHONPATH with these modules on it."""
    for name, source in sources.items():
        write_program(job.folder / "packages" / name / "__init__.py", source)
    return job.folder / "packages"


@pytest.fixture
def bare(tmp_path):
    """A job that chooses its own library path."""
    return Job(tmp_path, "real")


def spoiling(job, library):
    """A library path with the simulated device on it, where `library` cannot be loaded."""
    write_program(job.folder / "spoiled" / library, "")
    return f"{job.folder / 'spoiled'}:{BUILD / 'sim'}"


def test_a_machine_with_everything_but_pytorch(job):
    found = doctor(job, PYTHON, CUSIM_GPUS=2, CUTRACE_DIR="/dev/shm")
    assert found.recorded() == WITHOUT_TORCH
    assert found.says("tensor", "no", "PyTorch is not installed", "cutrace doctor PYTHON")
    assert found.text.startswith("This is the simulated device, not a GPU.\n")
    assert "2 GPUs visible" in found.text and platform.python_version() in found.text
    assert found.notes == []


@pytest.mark.parametrize(
    "present, chosen", [(["python", "python3"], "python3"), (["python"], "python"), ([], None)]
)
def test_the_python_on_path(bare, present, chosen):
    folder = bare.folder / "my bin"
    for name in present:
        write_program(folder / name, f'#!/bin/sh\nexec "{PYTHON}" "$@"\n')
    found = doctor(bare, PATH=folder, LD_LIBRARY_PATH=BUILD / "sim")
    if chosen:
        assert f"Python:  {folder / chosen}, CPython" in found.text
        assert found.recorded() == WITHOUT_TORCH
    else:
        assert found.recorded() == ["driver", "native", "nvml"]
        assert found.says("python", "no", "no python3 or python on PATH")


def test_no_driver(bare):
    found = doctor(bare, PYTHON, LD_LIBRARY_PATH=spoiling(bare, "libcuda.so.1"))
    assert found.says("driver", "no", "no CUDA driver", "libcuda.so.1", "Fix: install")
    assert found.verdicts["native"] == found.verdicts["python"] == "unknown"
    assert "simulated" not in found.text


@pytest.mark.parametrize(
    "variables, verdict, phrase",
    [
        ({"CUDA_VISIBLE_DEVICES": ""}, "no", "Fix: unset CUDA_VISIBLE_DEVICES"),
        ({"CUSIM_FAIL": "cuInit:1:100", "CUDA_VISIBLE_DEVICES": None}, "no", "No GPU is visible."),
        ({"CUSIM_FAIL": "cuInit:1:803"}, "no", "cuInit failed with error 803"),
        ({"CUSIM_CAPACITY": "300M"}, "unknown", "too full"),
    ],
)
def test_a_driver_that_gives_no_memory(job, variables, verdict, phrase):
    found = doctor(job, PYTHON, **variables)
    assert found.says("driver", verdict, phrase)
    assert "simulated device" in found.text


def test_no_nvml(bare):
    found = doctor(bare, PYTHON, LD_LIBRARY_PATH=spoiling(bare, "libnvidia-ml.so.1"))
    assert found.recorded() == ["driver", "native", "python"]
    assert found.says("nvml", "no", "libnvidia-ml.so.1", "NVIDIA_DRIVER_CAPABILITIES")


def test_no_libunwind(bare):
    shutil.copy(LIBRARY, bare.folder)
    cli = shutil.copy(CLI, bare.folder)
    found = doctor(bare, PYTHON, cli=cli, LD_LIBRARY_PATH=spoiling(bare, "libunwind.so.8"))
    assert found.recorded() == ["driver", "python", "nvml"]
    assert found.says("native", "no", "install libunwind8")


@pytest.mark.parametrize(
    "version, verdict, phrase",
    [("3.6", "no", "CPython 3.7 to"), ("2.7", "unknown", "SyntaxError"), ("3.7", "yes", "lines")],
)
def test_old_pythons(job, version, verdict, phrase):
    assert doctor(job, builds(version)[0]).says("python", verdict, phrase)


def test_a_python_whose_wrapper_drops_the_preload(job):
    wrapper = write_program(job.folder / "py", f'#!/bin/sh\nLD_PRELOAD= exec "{PYTHON}" "$@"\n')
    assert doctor(job, wrapper).says("python", "no", "left no trace", "LD_PRELOAD")


@pytest.mark.parametrize(
    "text, phrase",
    [
        ("#!/bin/sh\nprintf 'no \\033[2Jhome\\n' >&2; exit 3", "status 3: no \\x1b[2Jhome"),
        ("#!/bin/sh\nkill -SEGV $$", "died of signal 11"),
        ("#!/bin/sh\nread answer; exit 0", "did not run the probe"),
        ("#!/bin/sh\nexec yes", "File size limit exceeded"),
        ("#!/no/such/shell", "No such file or directory"),
    ],
)
def test_a_broken_interpreter(job, text, phrase):
    found = doctor(job, write_program(job.folder / "py", text))
    assert found.says("python", "unknown", phrase) and found.says("tensor", "unknown", phrase)
    assert found.recorded() == ["driver", "native", "nvml"]


@pytest.fixture
def hanging(job):
    """An interpreter that never ends, and a pipe that stays open as long as it or its child do."""
    pipe = job.folder / "pipe"
    os.mkfifo(pipe)
    script = f"#!/bin/sh\ntrap '' TERM INT\nexec 3>'{pipe}'\necho >&3\nsleep 600 &\nwait\n"
    with open(os.open(pipe, os.O_RDONLY | os.O_NONBLOCK), "rb", buffering=0) as reader:
        yield write_program(job.folder / "py", script), reader


def next_read(pipe):
    assert select.select([pipe], [], [], 120)[0]
    return pipe.read(1)


def test_an_interpreter_that_hangs_is_ended_with_its_children(job, hanging):
    program, pipe = hanging
    assert doctor(job, "--timeout", "2", program).says("python", "unknown", "did not finish in 2")
    assert next_read(pipe) == b"\n" and next_read(pipe) == b""


def test_an_interrupted_doctor_cleans_up(job, hanging):
    program, pipe = hanging
    scratch = job.folder / "scratch"
    scratch.mkdir()
    with job.start(CLI, "doctor", program, traced=False, TMPDIR=scratch) as process:
        assert next_read(pipe) == b"\n"
        process.terminate()
        assert process.wait(120) == -signal.SIGTERM
    assert next_read(pipe) == b"" and not list(scratch.iterdir())


def false_torch(release, cuda=None, hip=None):
    """Takes its tensors straight from the driver, and reports none."""
    return f"""
import ctypes, types
__version__, uint8, cuda = {release!r}, None, None
version = types.SimpleNamespace(cuda={cuda!r}, hip={hip!r})
def empty(size, **_):
    ctypes.CDLL("libcudart.so.13").cudaMalloc(ctypes.byref(ctypes.c_void_p()), size)
"""


@pytest.mark.parametrize(
    "source, verdict, phrases",
    [
        (false_torch("2.5.0+cpu"), "no", ["2.5.0+cpu is built for the CPU only", "CUDA build"]),
        (false_torch("2.5.0", hip="6.2"), "no", ["built for ROCm"]),
        (false_torch("1.9.1", cuda="11.1"), "no", ["1.9.1 is too old", "1.13 or later"]),
        (false_torch("10.1.0", cuda="20.0"), "no", ["10.1.0 did not report its tensor"]),
        ("raise ImportError('libcudnn.so.9:\\nmissing')", "unknown", ["libcudnn.so.9: missing"]),
        ("import os; os.abort()", "unknown", ["Importing PyTorch failed: died of signal 6"]),
    ],
    ids=["cpu", "rocm", "old", "unknown", "broken", "crashing"],
)
def test_a_pytorch_without_the_tensor_layer(job, source, verdict, phrases):
    found = doctor(job, PYTHON, PYTHONPATH=packages(job, torch=source))
    assert found.says("tensor", verdict, *phrases)
    assert found.recorded() == WITHOUT_TORCH


def test_files_in_the_working_folder_are_not_imported(job):
    for name in "torch", "platform":
        write_program(job.folder / f"{name}.py", "raise SystemExit(9)")
    assert doctor(job, PYTHON).says("tensor", "no", "not installed")


def test_frameworks_with_pools_of_their_own_are_named_but_not_imported(job):
    path = packages(job, **dict.fromkeys(["jax", "tensorflow", "cupy"], "raise SystemExit(9)"))
    jax, tensorflow, cupy = doctor(job, PYTHON, PYTHONPATH=path, CUTRACE_DIR="/dev/shm").notes
    assert "hidden" in jax and "XLA_PYTHON_CLIENT_ALLOCATOR=platform" in jax
    assert "TF_GPU_ALLOCATOR=cuda_malloc" in tensorflow and "set_allocator(None)" in cupy
    exposed = {"XLA_PYTHON_CLIENT_ALLOCATOR": "platform", "TF_GPU_ALLOCATOR": "cuda_malloc_async"}
    assert doctor(job, PYTHON, PYTHONPATH=path, CUTRACE_DIR="/dev/shm", **exposed).notes == [cupy]


def test_a_disk_that_is_nearly_full(job):
    preload = {"LD_PRELOAD": PROGRAMS / "libsafety_bad_disk.so", "LD_LIBRARY_PATH": BUILD / "sim"}
    (note,) = doctor(job, PYTHON, BAD_DISK_MIB="100 5", **preload).notes
    assert "nearly full" in note


def test_parts_that_are_turned_off(job):
    found = doctor(job, PYTHON, CUTRACE_OFF="driver,nvml")
    assert found.recorded() == ["native", "python"]
    assert found.says("driver", "no", "CUTRACE_OFF") and found.says("nvml", "no", "CUTRACE_OFF")


@pytest.mark.parametrize(
    "variables, phrase",
    [
        ({"CUTRACE_SIZE": "big"}, 'CUTRACE_SIZE: "big" is not a size'),
        ({"CUTRACE_SIZE": "4K"}, "not between 1M and 16G"),
        ({"CUTRACE_OFF": "pyton"}, 'CUTRACE_OFF: "pyton"'),
        ({"CUTRACE_FOLDER": "out"}, "CUTRACE_FOLDER is no setting"),
        ({"CUTRACE_DIR": "file/out"}, "file/out: Not a directory"),
        ({"CUTRACE_DIR": "file"}, "file: Not a directory"),
        ({"CUTRACE_DIR": "dangling"}, "dangling: No such file"),
        ({"CUTRACE_DIR": "/proc/cutrace/out"}, "cannot be written to /proc/cutrace/out"),
    ],
)
def test_bad_settings(job, variables, phrase):
    (job.folder / "file").touch()
    (job.folder / "dangling").symlink_to("nowhere")
    found = doctor(job, PYTHON, **{"CUTRACE_DIR": "/dev/shm"} | variables)
    (note,) = found.notes
    assert phrase in note and found.recorded() == WITHOUT_TORCH


def test_the_debug_path_is_a_setting(job):
    assert doctor(job, PYTHON, CUTRACE_DIR="/dev/shm", CUTRACE_DEBUG_PATH="build").notes == []


@pytest.mark.parametrize(
    "arguments, variables, phrase",
    [
        (["no-such-python"], {}, 'cannot find a program named "no-such-python"'),
        (["/"], {}, "cannot find a program"),
        ([PYTHON, PYTHON], {}, "one PYTHON at most"),
        (["--timeout", "soon"], {}, "--timeout takes a time"),
        (["--timeout", "0"], {}, "--timeout takes a time"),
        ([PYTHON], {"TMPDIR": "/proc/none"}, "cannot make a temporary folder"),
    ],
)
def test_bad_usage(arguments, variables, phrase):
    result = cutrace("doctor", *arguments, status=2, **variables)
    assert phrase in result.stderr and result.stdout == ""
