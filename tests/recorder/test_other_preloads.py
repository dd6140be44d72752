"""Another interposer sees what it sees without the recorder, and the recorder sees it all once."""

import pytest
from support.harness import PROGRAMS
from support.loading import ROUTES, assert_recorded, client, run_as_untraced
from support.sim_ledger import printed_ledgers

LIBRARY_12 = client("12")

# Its dlsym comes first and goes straight to libc's, so the recorder sees no look-up.
HIDES_LOOK_UPS = "direct", "before"
PRELOADS = [
    (kind, place) for kind in ("plain", "chaining", "direct") for place in ("before", "after")
]

by_preload = pytest.mark.parametrize(("kind", "place"), PRELOADS)
by_preload_that_lets_us_look = pytest.mark.parametrize(
    ("kind", "place"), [preload for preload in PRELOADS if preload != HIDES_LOOK_UPS]
)


def other(kind, place):
    return {place: [ROUTES / f"other-{kind}.so"]}


@by_preload
def test_linked_calls(job, kind, place):
    words = "linked", 1, 40, "runtime", "driver"
    stdout = run_as_untraced(job, *words, program=PROGRAMS / "sequence", **other(kind, place))
    assert "other preload: cuMemAlloc" in stdout
    assert "other preload: cudaMalloc" in stdout
    (device,) = job.process()["devices"]
    assert device["live_bytes"] == printed_ledgers(stdout)[-1][1][0].allocated > 0


@by_preload
def test_calls_that_were_looked_up(job, kind, place):
    words = ["global", LIBRARY_12, "call", LIBRARY_12, "take", 1000]
    words += ["call", LIBRARY_12, "take_by_scope", 200, "call", LIBRARY_12, "take_by_handle", 30]
    stdout = run_as_untraced(job, *words, "ledger", **other(kind, place))
    assert "other preload: cudaMalloc 1000 gave 0" in stdout
    assert ("other preload: cuMemAlloc 30 gave 0" in stdout) == (kind != "plain")
    warned = any("first in LD_PRELOAD" in note for note in job.process()["notes"])
    assert warned == (place == "before" and kind != "plain")
    if (kind, place) == HIDES_LOOK_UPS:
        assert job.process()["devices"][0]["live_bytes"] == 1000 + 200
    else:
        assert_recorded(job, stdout, [1000, 200, 30])


@by_preload_that_lets_us_look
def test_a_preload_that_finds_no_next_function(job, kind, place):
    """RTLD_NEXT does not reach a runtime that was loaded RTLD_LOCAL."""
    words = "local", LIBRARY_12, "call", LIBRARY_12, "take", 1000
    assert "cudaMalloc 500" in run_as_untraced(job, *words, **other(kind, place))
    assert not job.traces()


@by_preload_that_lets_us_look
@pytest.mark.parametrize("loaded", [(), ("global", LIBRARY_12)], ids=["no-cuda", "cuda"])
def test_probes(job, kind, place, loaded):
    words = list(loaded)
    for name in ("cudaMalloc", "cudaFree", "cuMemAlloc_v2", "cuMemFree_v2", "puts"):
        words += ["probe", name, "call", "", "probe_from_preload", name]
    assert "default found" in run_as_untraced(job, *words, **other(kind, place))


@by_preload
def test_a_wrapper_of_exit(job, kind, place):
    assert run_as_untraced(job, "_exit", **other(kind, place)) == "other preload: _exit 0\n"
