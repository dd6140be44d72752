"""dlsym and dlerror answer as they do without the recorder."""

import os
import subprocess

import pytest
from support.harness import LIBRARY
from support.loading import ROUTES, assert_recorded, client, run_as_untraced

TORCH_NAME = "_ZN3c1027reportMemoryUsageToProfilerEPvlmmNS_6DeviceE"
NAMES = ["cudaMalloc", "cuMemAlloc_v2", "cudaGetLastError", TORCH_NAME, "probe", "puts", "nothing"]
UNDERLINKED = client("underlinked")


def exported_hooks():
    listing = subprocess.check_output(["nm", "--dynamic", "--defined-only", LIBRARY], text=True)
    names = [line.split()[-1] for line in listing.splitlines()]
    return [name for name in names if name.startswith(("cu", "_Z")) and "cutrace" not in name]


def probes(names, *libraries):
    """From the program, and from each library."""
    askers = [("probe",), *(("call", library, "probe") for library in libraries)]
    return [word for name in names for asker in askers for word in (*asker, name)]


def test_a_probe_finds_no_cuda_where_there_is_none(job):
    names = exported_hooks()
    assert {"cudaMalloc", "cuGetProcAddress_v2", TORCH_NAME} <= set(names)
    stdout = run_as_untraced(job, "local", UNDERLINKED, *probes(names, UNDERLINKED))
    assert stdout.count(" missing ") == 8 * len(names)
    assert not job.out.exists()


@pytest.mark.parametrize("scope", ["local", "global"])
@pytest.mark.parametrize(
    "library",
    [
        client("12"),
        client("static"),
        ROUTES / "group.so",
        ROUTES / "torch-names.so",
        "libcuda.so.1",
    ],
    ids=os.path.basename,
)
def test_each_caller_keeps_its_scope(job, library, scope):
    bystander = client("11.0")
    words = [scope, library, "local", UNDERLINKED, "local", bystander]
    stdout = run_as_untraced(job, *words, *probes(NAMES, UNDERLINKED, bystander))
    assert "default found" in stdout
    assert "next missing" in stdout


def test_an_error_outlasts_a_recorded_call(job):
    library = client("12")
    words = ["local", library, "call", library, "fail", "start"]
    stdout = run_as_untraced(job, *words, "call", library, "take_while_an_error_waits", 8, "ledger")
    assert "libmissing.so: cannot open shared object file" in stdout
    assert_recorded(job, stdout, [8, 8])
