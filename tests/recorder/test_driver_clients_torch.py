"""Real clients of the driver, traced on the simulated device."""

import json

import pytest
from support.clients import clients_environment
from support.harness import BUILD, MIB, ROOT, moment

SCRIPT = ROOT / "tests/programs/pytorch/driver_clients.py"


def source_line(site):
    frame = site["user_frame"]
    assert frame["file"] == str(SCRIPT)
    return SCRIPT.read_text().splitlines()[frame["line"] - 1]


@pytest.mark.parametrize(
    ("client", "settings"),
    [
        ("cuda-bindings", {}),
        ("cuda-bindings", {"CUDA_PYTHON_CUDA_PER_THREAD_DEFAULT_STREAM": 1}),
        ("numba", {}),
        ("numba", {"NUMBA_CUDA_PER_THREAD_DEFAULT_STREAM": 1}),
    ],
    ids=["cuda-bindings", "cuda-bindings-per-thread", "numba", "numba-per-thread"],
)
def test_a_client_is_traced(job, client, settings):
    result = job.run(
        *(clients_environment() / "bin/python", SCRIPT, client),
        PYTHONPATH=ROOT / "tests",
        NUMBA_CUDA_DRIVER=BUILD / "sim/libcuda.so.1",
        CUSIM_CAPACITY="1G",
        **settings,
    )
    final, points = job.process(), json.loads(result.stdout)
    assert [points[0][1], points[-1][1]] == [107 * MIB, 100 * MIB]
    for time, *ledger in points:
        process = job.process("--at", moment(final, time))
        (device,) = process["devices"]
        apart = [(process[kind] or {}).get("live_bytes", 0) for kind in ("managed", "pinned_host")]
        assert [device["live_bytes"], device["reserved_bytes"], *apart] == ledger

    oom = final["oom"]
    assert oom["requested_bytes"] == 2048 * MIB
    assert source_line(oom).endswith("# too much")
    assert source_line(oom["sites"][0]).endswith("# the weights")
    assert SCRIPT.name in result.stderr
