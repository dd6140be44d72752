"""A walk leaves the job as it was, runs none of its code, and keeps to its limits."""

import signal
import sys

import pytest
from support.harness import GIB, MIB, PROGRAMS, recorder_lines, sample
from support.holders import UINT8, held, walks_of
from support.workloads import SOURCES

PROGRAM = "holders_safety.py"
AWKWARD = PROGRAMS / "awkward_objects.so"
KEPT = held("global", "KEPT[*]", "__main__", "list", 1, dtype=UINT8)


def states(traced):
    return [(walk.subject, walk.state) for walk in walks_of(traced.job)]


def count_printed(stderr):
    return sum("GPU out of memory" in line for line in recorder_lines(stderr))


def assert_printed(stderr, times=1):
    assert count_printed(stderr) == times, stderr


def assert_kept_is_named(traced, walk):
    assert walk.holders[traced.point("kept")["address"]] == KEPT


def test_none_of_the_jobs_code_runs(run):
    traced = run(PROGRAM, "traps")
    assert states(traced) == [("dump", "complete"), ("last", "complete")]
    walked, forked = traced.point("walked"), traced.point("forked")
    assert (walked["sprung"], walked["calls"]) == ("", [])
    assert forked["sprung"] and "fork" in forked["calls"]  # so the traps do work
    for walk in walks_of(traced.job):
        paths = [walk.holders[address]["path"] for address in walked["addresses"]]
        assert paths == ["guarded.tensor", "items[*]", "subclass", "wrapper.inner", "recomputed"]


@pytest.mark.parametrize("seed", range(sample(1, 20)))
def test_walks_at_awkward_moments_change_nothing(run, seed):
    count = sample(11, 50)
    traced, plain = (
        run(PROGRAM, f"busy:{seed}:{count}", status=1, **options)
        for options in ({}, {"traced": False})
    )
    assert traced.results() == plain.results() and len(plain.results()) == count - 1
    assert all(result[1] == [True, True] and not result[3] for _, result in traced.results())

    def error(stderr):
        return stderr.partition("in run_named")[2].partition(". GPU")[0]

    assert error(traced.stderr) == error(plain.stderr) != ""
    # Two workers that fail at one line are printed once. While another thread trains too, a hook
    # on autograd's thread is not always known to be part of backward, and then counts as a worker.
    may_join = {name for name, _ in plain.results()[:2]} == {"in_backward", "in_another_thread"}
    printed = count_printed(traced.stderr.partition("Traceback")[0])
    assert printed in ((2, 3) if may_join else (3,)), traced.stderr
    walks = walks_of(traced.job)
    assert [walk.subject for walk in walks] == ["last"] * 2 + ["dump"] * (count - 3) + ["last"]
    complete = [walk for walk in walks if walk.state == "complete"]
    assert len(complete) >= count * 0.8
    for walk in complete:
        assert_kept_is_named(traced, walk)


def test_only_the_first_ooms_are_walked_but_every_dump_is(run):
    traced = run(PROGRAM, "repeated:5")
    walked, passed_over = [("last", "complete")] * 3, [("next", "too_many")] * 2
    assert states(traced) == [*walked, *passed_over, ("dump", "complete")]


def test_ooms_that_cudnn_gets_past_use_up_no_walks(run):
    traced = run("failures.py", *["workspace:40"] * 2, "convolution_output")
    assert traced.process["recovered_failures"] > 3
    assert states(traced) == [("last", "complete")]
    assert_printed(traced.stderr)


@pytest.mark.parametrize("wanted", [False, True])
def test_the_error_has_its_native_stack_trace_only_if_wanted(run, wanted):
    settings = {"TORCH_SHOW_CPP_STACKTRACES": 1, "TORCH_DISABLE_ADDR2LINE": 1} if wanted else {}
    traced = run(PROGRAM, "with_spent_graph", **settings)
    assert traced.results() == [("error", wanted)]
    assert states(traced) == [("last", "complete")]


def test_it_can_be_turned_off(run):
    traced = run(PROGRAM, "repeated:1", CUTRACE_OFF="holders")
    assert states(traced) == [("next", "off"), ("dump", "off")]
    assert_printed(traced.stderr)


def test_a_dump_without_the_gil_says_so(run):
    assert states(run(PROGRAM, "dump_without_gil")) == [("dump", "without_gil")]


def test_a_large_data_set_uses_up_the_budget_last(run):
    traced = run(PROGRAM, "crowded")
    (walk,) = walks_of(traced.job)
    assert walk.state == "out_of_objects"
    assert_kept_is_named(traced, walk)


ENDS = {
    "fault": "crashed",
    "abort": "crashed",
    "wait": "crashed",
    "spin": "out_of_time",
    "stop": "out_of_time",
}


@pytest.mark.parametrize("way", ENDS)
def test_a_child_that_goes_wrong_leaves_what_it_had_found(run, way):
    traced = run(PROGRAM, f"awkward:{list(ENDS).index(way)}", AWKWARD)
    assert [name for name, _ in traced.results()] == ["awkward"]
    (walk,) = walks_of(traced.job)
    assert walk.state == ENDS[way]
    assert_kept_is_named(traced, walk)
    assert_printed(traced.stderr)
    assert traced.stderr.strip().splitlines() == recorder_lines(traced.stderr)


def test_a_sandbox_may_forbid_the_clone(run):
    traced = run(PROGRAM, "sandboxed", AWKWARD, status=None)
    if not traced.process["oom"]:
        pytest.skip("this kernel has no seccomp filters")
    assert states(traced) == [("last", "refused")]
    assert_printed(traced.stderr)


@pytest.mark.parametrize(
    ("available", "cached", "state"),
    [(100 * MIB, GIB, "short_of_memory"), (GIB, 0, "short_of_memory"), (GIB, GIB, "complete")],
)
def test_short_host_memory_skips_the_walk(torch_job, in_namespaces, available, cached, state):
    """The machine's memory and a full cgroup are plain files, in a mount namespace of its own."""
    files = {
        "meminfo": f"MemAvailable: {available // 1024} kB\n",
        "cgroup/memory.max": 8 * GIB,
        "cgroup/memory.current": 8 * GIB - MIB,
        "cgroup/memory.stat": f"anon 1\ninactive_file {cached}\nactive_file 0\n",
        "cgroup/memory/memory.limit_in_bytes": 8 * GIB,
        "cgroup/memory/memory.usage_in_bytes": 8 * GIB - MIB,
        "cgroup/memory/memory.stat": f"cache 1\ntotal_inactive_file {cached}\n",
    }
    (torch_job.folder / "cgroup/memory").mkdir(parents=True)
    for name, text in files.items():
        (torch_job.folder / name).write_text(str(text))
    mounts = 'mount --bind meminfo /proc/meminfo && mount --bind cgroup /sys/fs/cgroup && exec "$@"'
    program = sys.executable, "-B", SOURCES / PROGRAM, "repeated:1"
    result = torch_job.run(*in_namespaces("--mount"), "sh", "-c", mounts, "sh", *program)
    assert [walk.state for walk in walks_of(torch_job)] == [state] * 2
    assert_printed(result.stderr)


@pytest.mark.parametrize(
    ("ending", "status"), list(enumerate([0, -signal.SIGABRT, 3, -signal.SIGKILL]))
)
def test_an_error_that_never_reaches_python_is_printed(torch_job, ending, status):
    with (torch_job.folder / "stderr").open("w+") as stderr:
        program = sys.executable, "-B", SOURCES / PROGRAM, f"in_torchscript:{ending}"
        result = torch_job.run(*program, status=status, popen={"stderr": stderr})
        stderr.seek(0)
        assert_printed(stderr.read())
    assert '"size": 0' not in result.stdout
    assert walks_of(torch_job) == []
