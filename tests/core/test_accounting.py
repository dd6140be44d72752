"""Pitched, array, managed, pinned, borrowed and graph memory, and contexts, against the ledger."""

import json
import sys

import pytest
from support.harness import (
    ALLOCATE,
    MIB,
    PROGRAMS,
    moment,
    recorder_lines,
    sample,
    without_native_lines,
)

OUT_OF_MEMORY = 2


def held(device):
    return device["live_bytes"] if device else 0


@pytest.mark.parametrize("bypass", ["0", "1"])
@pytest.mark.parametrize("seed", range(sample(3, 20)))
def test_every_kind_of_memory_follows_the_ledger(job, seed, bypass):
    settings = {"CUSIM_GPUS": 2, "CUSIM_RUNTIME_BYPASS": bypass}
    result = job.run(PROGRAMS / "memory_kinds", seed, 150, **settings)
    assert result.stderr == ""
    ledgers = [json.loads(line) for line in result.stdout.splitlines()]
    whole = job.process()
    assert whole["exact"]

    for ledger in ledgers:
        if ledger["time"] < whole["start_monotonic_ns"]:
            continue
        process = job.process("--at", moment(whole, ledger["time"]))
        gpus = {device["index"]: device for device in process["devices"]}
        pinned = process["pinned_host"]
        assert {
            "time": ledger["time"],
            "gpus": [held(gpus.get(index)) for index in range(2)],
            "managed": held(process["managed"]),
            "pinned": held(pinned),
            "pinned_idle": pinned["reserved_bytes"] - held(pinned) if pinned else 0,
        } == ledger
    assert [device["index"] for device in whole["devices"]] == [0, 1]
    assert {row["device"] for row in job.timeline()} == {0, 1}


@pytest.mark.parametrize("bypass", ["0", "1"])
@pytest.mark.parametrize("kind", ["retain_context", "create_context", "start_runtime"])
def test_a_context_that_does_not_fit_is_a_failure(job, kind, bypass):
    settings = {"CUSIM_GPUS": 2, "CUSIM_CAPACITY": "1G", "CUSIM_RUNTIME_BYPASS": bypass}
    filler = ("gpu=1", "hold=600", "touch=full", "wait=done")
    with job.start(sys.executable, ALLOCATE, *filler, traced=False, **settings):
        try:
            job.wait_for("full")
            result = job.run(PROGRAMS / "shortages", kind, **settings)
        finally:
            (job.folder / "done").touch()

    assert int(result.stdout) == OUT_OF_MEMORY
    process = job.process()
    oom = process["oom"]
    assert process["oom_count"] == 1
    assert (oom["attempt"], oom["device"], oom["requested_bytes"]) == ("context", 1, None)
    assert (oom["untraced_bytes"], oom["other_processes_bytes"]) == (0, (600 + 300) * MIB)
    assert oom["user_frame"]["function"] == kind
    assert "GPU 1: asked for a CUDA context" in recorder_lines(result.stderr)[0]


@pytest.mark.parametrize(
    ("kind", "rule", "attempt"),
    [
        ("load_module", "cuModuleLoadData:1", "module"),
        ("load_library", "cuLibraryLoadData:1", "module"),
        ("launch_graph", None, "graph"),
        ("launch_kernel", "cuLaunchKernel:1", "launch"),
        ("set_attribute", "cuFuncSetAttribute:1", "module"),
        ("get_function", "cuModuleGetFunction:1", "module"),
        ("instantiate_graph", "cuGraphInstantiateWithFlags:1", "graph"),
        ("create_multicast", "cuMulticastCreate:1", "resource"),
        ("import_memory", "cuIpcOpenMemHandle:1", "resource"),
    ],
)
def test_other_calls_that_run_out_are_failures(job, kind, rule, attempt):
    settings = {"CUSIM_GPUS": 2, "CUSIM_CAPACITY": "1G", "CUSIM_FAIL": rule}
    result = job.run(PROGRAMS / "shortages", kind, **settings)

    assert int(result.stdout) == OUT_OF_MEMORY
    process = job.process()
    oom = process["oom"]
    assert (process["oom_count"], oom["attempt"], oom["device"]) == (1, attempt, 1)
    # The block costs whole pages, and the loaded module 2 MiB.
    used = 300 + 6 + 2 * (kind == "get_function")
    assert (oom["allocated_bytes"], oom["free_bytes"]) == (5 * MIB, (1024 - used) * MIB)
    (saved,) = job.out.glob("*.oom.txt")
    assert without_native_lines(job.text()).startswith(saved.read_text())


def test_a_launch_that_works_the_second_time_is_no_oom(job):
    settings = {"CUSIM_GPUS": 2, "CUSIM_FAIL": "cuLaunchKernel:1"}
    result = job.run(PROGRAMS / "shortages", "launch_again", **settings)
    assert (int(result.stdout), result.stderr) == (0, "")
    assert (job.process()["oom"], job.process()["recovered_failures"]) == (None, 1)


def test_listing_the_errors_texts_on_a_full_card_is_no_oom(job):
    result = job.run(PROGRAMS / "shortages", "list_errors", CUSIM_GPUS=2, CUSIM_CAPACITY="310M")
    assert (result.stderr, job.process()["oom"]) == ("", None)


def test_pinned_memory_that_runs_out_is_not_blamed_on_a_gpu(job):
    settings = {"CUSIM_GPUS": 2, "CUSIM_FAIL": "cuMemHostAlloc:2"}
    result = job.run(PROGRAMS / "shortages", "pin_host_memory", **settings)

    assert int(result.stdout) == OUT_OF_MEMORY
    oom = job.process()["oom"]
    assert (oom["memory"], oom["device"]) == ("pinned_host", None)
    assert (oom["requested_bytes"], oom["allocated_bytes"]) == (7 * MIB, 3 * MIB)
    assert recorder_lines(result.stderr)[0].startswith("cutrace: pinned host allocation failed")
    assert "GPU" not in recorder_lines(result.stderr)[0]
