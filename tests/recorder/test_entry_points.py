"""cuGetProcAddress and the runtime's forms of it, by name, version and flags."""

import json
import sys

import pytest
from support.harness import ROOT
from support.loading import ROUTES

SCRIPT = ROOT / "tests/programs/routes/entry_points.py"
WITH_VERSION = [
    *("cuGetProcAddress", "cuGetProcAddress_v2"),
    *("cudaGetDriverEntryPointByVersion", "cudaGetDriverEntryPointByVersion_ptsz"),
]
WITHOUT_VERSION = ["cudaGetDriverEntryPoint", "cudaGetDriverEntryPoint_ptsz"]
CAPTURE_UNSUPPORTED = 900

# The versions with an ABI that is recorded, from cudaTypedefs.h. In 14000 the simulated driver
# gives cuMemAlloc a new one.
RECORDED = {
    "cuMemAlloc": range(3020, 14000),
    "cuMemFree": range(3020, 99000),
    "cuMemAllocAsync": range(11020, 99000),
    "cuCtxCreate": range(3020, 99000),
    "cuGetProcAddress": range(11030, 99000),
}

with_and_without_bypass = pytest.mark.parametrize("bypass", [0, 1], ids=["nested", "bypass"])


def run(job, look_up, release, *words, **settings):
    settings = {"PYTHONPATH": ROOT / "tests", "CUSIM_DRIVER_VERSION": 14000, **settings}
    runtime = ROUTES / f"libcudart.so.{release}"
    return json.loads(job.run(sys.executable, SCRIPT, look_up, runtime, *words, **settings).stdout)


@with_and_without_bypass
@pytest.mark.parametrize("look_up", WITH_VERSION + WITHOUT_VERSION)
def test_only_known_abis_are_wrapped(job, look_up, bypass):
    plain = run(job, look_up, 13, "table", CUSIM_RUNTIME_BYPASS=bypass, traced=False)
    expected = []
    for name, version, *answer, owner in plain:
        is_recorded = (version if look_up in WITH_VERSION else 13000) in RECORDED.get(name, ())
        expected.append(
            [name, version, *answer, "libcutrace.so" if owner and is_recorded else owner]
        )
    assert {row[-1] for row in expected} == {"libcutrace.so", "libcuda.so.1", None}
    assert run(job, look_up, 13, "table", CUSIM_RUNTIME_BYPASS=bypass) == expected
    assert not job.out.exists()


def assert_calls_are_recorded(job, look_up, release, version, **settings):
    settings |= {"CUSIM_GPUS": 2, "CUSIM_FAIL": "cuCtxCreate:2"}
    answers = run(job, look_up, release, "use", version, **settings)
    assert answers == {
        "capture 1": CAPTURE_UNSUPPORTED,
        "capture 2": 0,
        "capture 0": 0 if look_up.endswith("_ptsz") else CAPTURE_UNSUPPORTED,
        "allocated": 1300,
    }
    process = job.process("--at", "end")
    unknown_abi = 1000 if version >= 14000 else 0
    assert process["devices"][0]["live_bytes"] == answers["allocated"] - unknown_abi
    assert (process["oom_count"], process["oom"]["device"]) == (1, 1)


@with_and_without_bypass
@pytest.mark.parametrize("version", [11020, 11040, 12050, 13090, 14000])
@pytest.mark.parametrize("look_up", WITH_VERSION)
def test_calls_by_version(job, look_up, version, bypass):
    assert_calls_are_recorded(job, look_up, 13, version, CUSIM_RUNTIME_BYPASS=bypass)


@with_and_without_bypass
@pytest.mark.parametrize(
    ("release", "driver"), [(12, 12000), (12, 13000), (13, 13000), (14, 14000)]
)
@pytest.mark.parametrize("look_up", WITHOUT_VERSION)
def test_calls_at_the_runtimes_version(job, look_up, release, driver, bypass):
    settings = {"CUSIM_RUNTIME_BYPASS": bypass, "CUSIM_DRIVER_VERSION": driver}
    assert_calls_are_recorded(job, look_up, release, release * 1000, **settings)
