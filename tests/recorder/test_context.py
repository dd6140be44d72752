"""What a trace says beside allocations: who else holds the GPU, the host, and the software."""

import json
import platform
import shutil
import sys
import uuid
from pathlib import Path

import pytest
from support.harness import ALLOCATE, MIB, PROGRAMS
from support.neighbours import CONTEXT, balance, fail_beside

TOO_MUCH = "hold=999999"


def test_other_processes_are_told_from_this_one(job):
    oom = fail_beside(job, [100, 5000], 1000)
    assert balance(oom) == (CONTEXT, 5100 * MIB + 2 * CONTEXT, 0)


def test_in_a_container_the_only_process_large_enough_is_this_one(job):
    oom = fail_beside(job, [100], 1000, CUSIM_PID_OFFSET=5000000)
    assert balance(oom) == (CONTEXT, 100 * MIB + CONTEXT, 0)


@pytest.mark.parametrize("settings", [{"CUSIM_PID_OFFSET": 5000000}, {"CUTRACE_OFF": "nvml"}])
def test_what_cannot_be_told_apart_is_not_guessed(job, settings):
    oom = fail_beside(job, [5000], 1000, **settings)
    assert balance(oom) == (None, None, 5000 * MIB + 2 * CONTEXT)
    assert "the unknown parts together" in job.text()


def test_a_process_that_nvml_does_not_list_is_unexplained(job):
    oom = fail_beside(job, [5000], 1000, CUSIM_LISTS_ONLY_SELF=1)
    assert balance(oom) == (CONTEXT, 0, 5000 * MIB + CONTEXT)
    assert "    5.18 GiB  unexplained\n" in job.text()


def test_a_gpu_is_known_by_its_uuid_under_any_number(job):
    ask = """
import ctypes
driver, raw = ctypes.CDLL("libcuda.so.1"), ctypes.create_string_buffer(16)
assert driver.cuInit(0) == driver.cuDeviceGetUuid_v2(raw, 2) == 0
print(raw.raw.hex())
"""
    physical = uuid.UUID(job.run(sys.executable, "-c", ask, CUSIM_GPUS=3).stdout.strip())
    job.run(sys.executable, ALLOCATE, "hold=8", TOO_MUCH, CUSIM_GPUS=3, CUDA_VISIBLE_DEVICES="2,0")

    process = job.process()
    assert [(d["index"], d["uuid"]) for d in process["devices"]] == [(0, f"GPU-{physical}")]
    assert balance(process["oom"]) == (CONTEXT, 0, 0)


@pytest.fixture
def packages(job):
    """A site-packages folder with stand-ins for libraries that allocate by themselves."""
    folder = job.folder / "site-packages"
    for name in ("Some_Package-1.2.3.dist-info", "old-0.9-py3.8.egg-info", "~orch-1.0.dist-info"):
        (folder / name).mkdir(parents=True)
    return folder


def take_through(job, packages, libraries, **settings):
    lines = ["import ctypes, allocate", "allocate.use_gpu(0)"]
    for path, function, size in libraries:
        (packages / path).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(PROGRAMS / "taker.so", packages / path)
        lines.append(f"ctypes.CDLL({str(packages / path)!r}).{function}({size})")
    job.run(sys.executable, "-c", "\n".join(lines), PYTHONPATH=ALLOCATE.parent, **settings)
    return job.process()["devices"][0]["libraries"]


def test_memory_is_split_by_the_library_that_took_it(job, packages):
    libraries = [
        ("nvidia/libnccl.so.2", "take", 64),
        ("nvidia/libcublasLt.so.12", "take", 5),
        ("nvidia/libcublas.so.12", "take", 8),
        ("nvidia/libcudnn_graph.so.9", "take", 4),
        ("torch/lib/libtorch_cuda.so", "ncclTake", 32),
        ("jax_plugins/xla_cuda12/xla_cuda_plugin.so", "take", 900),
        ("tensorflow/libtensorflow_framework.so.2", "take", 800),
        ("cupy_backends/cuda/api/runtime.so", "take", 700),
        ("mine/libmine.so", "ncclTake", 1),
    ]
    shares = take_through(job, packages, libraries)

    assert [(share["name"], share["bytes"] // MIB) for share in shares] == [
        *(("JAX", 900), ("TensorFlow", 800), ("CuPy", 700)),
        *(("NCCL", 96), ("cuBLAS", 13), ("cuDNN", 4), ("libmine.so", 1)),
    ]
    text = job.text()
    assert "96.00 MiB  NCCL" in text
    for setting in ("XLA_PYTHON_CLIENT_ALLOCATOR=platform", "TF_GPU_ALLOCATOR=", "set_allocator"):
        assert setting in text


@pytest.mark.parametrize("typed", ["./libmine.so", "below/libmine.so"])
def test_a_library_loaded_by_a_relative_path_has_its_whole_one(job, typed):
    path = job.folder / typed
    path.parent.mkdir(exist_ok=True)
    shutil.copy(PROGRAMS / "taker.so", path)
    program = f"import ctypes, allocate; allocate.use_gpu(0); ctypes.CDLL({typed!r}).take(1)"
    job.run(sys.executable, "-c", program, PYTHONPATH=ALLOCATE.parent)
    (site,) = job.process()["devices"][0]["live_sites"]
    assert (str(path), "take") in [(frame["file"], frame["function"]) for frame in site["stack"]]


def test_a_pool_that_is_turned_off_hides_nothing(job, packages):
    library = ("jaxlib/xla_extension.so", "take", 9)
    (share,) = take_through(job, packages, [library], XLA_PYTHON_CLIENT_ALLOCATOR="platform")
    assert share == {"name": "JAX", "bytes": 9 * MIB, "hidden": None}


def test_installed_packages_are_recorded(job, packages):
    take_through(job, packages, [("mine/libmine.so", "take", 1)])

    software = job.process()["software"]
    assert software["packages"] == {"some-package": "1.2.3", "old": "0.9"}
    assert (software["python"], software["cuda_driver"]) == (platform.python_version(), "13.0")
    assert software["script"] is None


@pytest.mark.parametrize(
    ("arguments", "script"),
    [
        ([ALLOCATE], "allocate.py"),
        (["-u", "-W", "ignore", "-Xutf8", "-BX", "utf8", ALLOCATE], "allocate.py"),
        (["-um", "allocate"], "allocate"),
        (["-mallocate"], "allocate"),
    ],
)
def test_the_script_is_named_and_no_argument_or_other_variable_is_kept(job, arguments, script):
    settings = {"PYTORCH_CUDA_ALLOC_CONF": "max_split_size_mb:64", "PYTHONPATH": ALLOCATE.parent}
    secrets = {"HF_TOKEN": "s3cret", "NCCL_TOKEN": "s3cret", "PYTORCH_CUDA_ALLOC_CONF_X": "s3cret"}
    job.run(
        sys.executable,
        *arguments,
        "--key=s3cret",
        "hold=1",
        "kill",
        status=-9,
        **settings,
        **secrets,
    )

    software = job.process()["software"]
    assert software["script"] == script
    assert software["environment"]["PYTORCH_CUDA_ALLOC_CONF"] == "max_split_size_mb:64"
    # A killed process leaves its events uncompressed.
    raw = job.traces()[0].read_bytes()
    assert b"max_split_size_mb:64" in raw
    assert b"s3cret" not in raw


def cgroup_limits():
    for line in Path("/proc/self/cgroup").read_text().splitlines():
        _, controller, path = line.split(":", 2)
        name = {"memory": "memory.limit_in_bytes", "": "memory.max"}.get(controller)
        for level in (Path(path), *Path(path).parents) if name else ():
            file = Path("/sys/fs/cgroup", controller, level.relative_to("/"), name)
            if file.exists() and file.read_text().strip() != "max":
                yield int(file.read_text())


def test_host_memory_is_sampled(job):
    program = """
import allocate, json, resource
ballast = bytearray(b"x") * (200 << 20)
allocate.use_gpu(0)
allocate.allocate(999999)
print(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024)
"""
    highest = json.loads(job.run(sys.executable, "-c", program, PYTHONPATH=ALLOCATE.parent).stdout)

    host = job.process()["oom"]["host_memory"]
    assert 200 * MIB < host["resident_bytes"] <= highest + 8 * MIB  # the kernel counts in batches
    assert host["available_bytes"] > 0
    limits = [limit for limit in cgroup_limits() if limit < 2**62]
    assert host["cgroup_limit_bytes"] == min(limits, default=None)


def test_the_tightest_cgroup_above_the_process_counts(job, in_namespaces):
    version_two = next(
        (
            line[3:]
            for line in Path("/proc/self/cgroup").read_text().splitlines()
            if line[:3] == "0::"
        ),
        None,
    )
    if version_two is None:
        pytest.skip("this process is in no cgroup of version 2")
    root = job.folder / "cgroup"
    own = root / version_two.lstrip("/")
    own.mkdir(parents=True)
    (own / "memory.max").write_text("max\n")
    (root / "memory.max").write_text(f"{900 * MIB}\n")
    (root / "memory.current").write_text(f"{700 * MIB}\n")
    (root / "memory.events").write_text("low 0\noom 5\noom_kill 3\noom_group_kill 0\n")
    mounted = (
        *in_namespaces("--mount"),
        "sh",
        "-c",
        'mount --bind "$0" /sys/fs/cgroup && exec "$@"',
    )
    job.run(*mounted, root, sys.executable, ALLOCATE, TOO_MUCH)

    host = job.process()["host_memory"]
    assert (host["cgroup_used_bytes"], host["cgroup_limit_bytes"]) == (700 * MIB, 900 * MIB)
    assert host["cgroup_oom_kills"] == 3
    assert "the cgroup uses 700.00 MiB of 900.00 MiB" in job.text()
