"""Which processes and GPUs `cutrace diff` compares, and what its gate makes of them."""

import shutil
import sys

import pytest
from support.bundling import bundle
from support.diff_output import diff_json, diff_text, only_device
from support.harness import ALLOCATE, MIB, Job, cutrace
from support.safety import run_both

HEADER_SIZE = 4096
TOO_MUCH = "hold=999999"
LOWER_BOUND = "Its peak is only a lower bound on what it needs."


def run(job, *arguments, **variables):
    job.run(sys.executable, "-S", ALLOCATE, *arguments, status=None, CUSIM_GPUS=4, **variables)
    return job.out


def run_ranks(folder, *arguments, world_size=None):
    """One rank for each argument."""
    job = Job(folder)
    for rank, own in enumerate(arguments):
        size = world_size or len(arguments)
        run(job, *own.split(), RANK=rank, WORLD_SIZE=size, CUTRACE_JOB="job")
    return job.out


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    scripts = {
        "small": ["hold=10"],
        "large": ["hold=30"],
        "small oom": ["hold=10", TOO_MUCH],
        "large oom": ["hold=30", TOO_MUCH],
        "small killed": ["hold=10", "kill"],
        "large killed": ["hold=30", "kill"],
        "cut": ["hold=10", "churn=2000"],
    }
    outs = {name: run(Job(tmp_path_factory.mktemp("run")), *own) for name, own in scripts.items()}
    (trace,) = outs["cut"].glob("*.cutrace")
    trace.write_bytes(trace.read_bytes()[: HEADER_SIZE + 100])
    return outs


def growths(document):
    return [
        (p["before"]["rank"], p["after"]["rank"], device["growth_bytes"] // MIB)
        for p in document["processes"]
        for device in p["devices"]
    ]


@pytest.mark.parametrize(
    ("before", "after", "limit", "result"),
    [
        ("small", "large", "20M", "pass"),
        ("small", "large", 20 * MIB - 1, "over"),
        ("large", "small", "0", "pass"),
        ("large", "small oom", "1G", "oom"),
        ("small oom", "small oom", "1G", "oom"),
        ("large oom", "small", "0", "pass"),
        ("small oom", "large", "1M", "undecided"),
        ("large", "small killed", "1G", "undecided"),
        ("small", "large killed", "1M", "over"),
        ("small killed", "large", "1M", "undecided"),
        ("large", "cut", "1G", "undecided"),
        ("cut", "small", "1G", "undecided"),
    ],
)
def test_the_gate(runs, before, after, limit, result):
    status, word = {"pass": (0, "PASS"), "undecided": (2, "UNDECIDED")}.get(result, (1, "FAIL"))
    paths = runs[before], runs[after]
    document = diff_json(*paths, "--max-growth", limit, status=status)
    assert document["gate"]["result"] == result
    assert bool(document["warnings"]) == ({before, after} != {"small", "large"})
    text = diff_text(*paths, "--max-growth", limit, status=status)
    assert text.splitlines()[-1].startswith(word + ": ")
    assert all(f"Warning: {warning}" in text for warning in document["warnings"])
    assert diff_json(*paths)["gate"] is None


def test_an_oom_is_said_before_any_figure(runs):
    text = diff_text(runs["large"], runs["small oom"])
    warning = text.splitlines()[3]
    assert warning.startswith("Warning: AFTER ran out of memory asking for 976.56 GiB at allocate")
    assert warning.endswith(LOWER_BOUND)
    after = diff_json(runs["large"], runs["small oom"])["processes"][0]["after"]
    assert (after["peak"], after["requested_bytes"]) == ("lower_bound", 999999 * MIB)


@pytest.mark.parametrize("after", ["large killed", "large oom"])
def test_peaks_as_recorded(runs, after):
    arguments = runs["small killed"], runs[after], "--as-recorded", "--max-growth"
    assert LOWER_BOUND in diff_text(*arguments, "20M")
    assert "FAIL: the recorded peak changed by +20.00" in diff_text(*arguments, "19M", status=1)


def test_a_run_that_goes_on(runs, job):
    with job.start(sys.executable, "-S", ALLOCATE, "hold=1", "touch=up", "wait=done") as process:
        try:
            job.wait_for("up")
            job.wait_for_events(1)
            text = diff_text(runs["small"], job.out, "--max-growth", "1G", status=2)
        finally:
            (job.folder / "done").touch()
            process.communicate(timeout=120)
    assert "AFTER is still running" in text


def test_lost_events(runs, job):
    steps = ["keep=10", "stall=1", "churn=20000", "stall=0"]
    run_both(job, "script", *steps, preload="scarce_memory", CUTRACE_SIZE="1M")
    document = diff_json(runs["large"], job.out, "--max-growth", "100G", status=2)
    assert "AFTER's peak and sites may be wrong: events were lost." in document["warnings"]


def test_pinned_host_memory_is_shown_and_not_gated(runs, job):
    pin = "driver.cuMemAllocHost_v2(ctypes.byref(ctypes.c_void_p()), ctypes.c_size_t(64 * MIB))"
    program = f"from allocate import *; use_gpu(0); allocate(10); {pin}"
    job.run(sys.executable, "-S", "-c", program, PYTHONPATH=ALLOCATE.parent)
    document = diff_json(runs["small"], job.out, "--max-growth", "0")
    assert only_device(document)["growth_bytes"] == 0
    assert document["processes"][0]["pinned_host"]["growth_bytes"] == 64 * MIB
    assert "pinned host memory (only in AFTER)" in diff_text(runs["small"], job.out)


def test_ranks_pair_and_the_worst_decides(tmp_path):
    before = run_ranks(tmp_path / "a", "hold=50", "hold=10", "hold=10")
    after = run_ranks(tmp_path / "b", "hold=40", "hold=16", "hold=11")
    document = diff_json(before, after, "--max-growth", "5M", status=1)
    assert growths(document) == [(0, 0, -10), (1, 1, 6), (2, 2, 1)]
    assert document["growth_bytes"] == 6 * MIB
    assert "Below: rank 1 of 3, which comes off worst" in diff_text(before, after)
    assert growths(diff_json(before, after, "--rank", 2, "--max-growth", "5M")) == [(2, 2, 1)]

    last = document["processes"][2]["after"]["path"]
    assert growths(diff_json(before, last, "--max-growth", "5M")) == [(2, 2, 1)]

    failed = run_ranks(tmp_path / "c", "hold=90 kill", "hold=1 kill", f"hold=1 {TOO_MUCH}")
    text = diff_text(before, failed, "--max-growth", "1G", status=1)
    assert "Below: rank 2 of 3, which ran out of memory" in text
    assert f"AFTER was killed, or crashed. {LOWER_BOUND} (rank 0 of 3 and 1 more)" in text


def test_more_ranks_fewer_ranks_and_missing_ranks(tmp_path):
    two = run_ranks(tmp_path / "two", "hold=10", "hold=20")
    three = run_ranks(tmp_path / "three", "hold=10", "hold=20", "hold=27")
    document = diff_json(two, three, "--max-growth", "5M", status=1)
    assert growths(document) == [(0, 0, 0), (1, 1, 0), (1, 2, 7)]
    assert [process["new"] for process in document["processes"]] == [False, False, True]
    assert "new; against BEFORE's fullest, rank 1 of 2" in diff_text(two, three)

    document = diff_json(three, two, "--max-growth", "0")
    assert [process["rank"] for process in document["only_before"]] == [2]
    assert "AFTER has no trace to match BEFORE's rank 2 of 3." in document["notes"]

    partial = run_ranks(tmp_path / "partial", "hold=10", "hold=20", world_size=3)
    for after in partial, bundle(partial)[0]:
        assert "world size calls for one" in diff_text(three, after, "--max-growth", "0", status=2)


def test_processes_without_ranks_pair_whatever_their_order(tmp_path):
    jobs = Job(tmp_path / "a"), Job(tmp_path / "b")
    for job, sizes in zip(jobs, [(5, 50), (51, 5)], strict=True):
        for size in sizes:
            run(job, f"hold={size}", CUTRACE_JOB="job")
    assert growths(diff_json(jobs[0].out, jobs[1].out)) == [(None, None, 1), (None, None, 0)]


def test_gpus_pair_by_index_and_then_in_order(tmp_path):
    before = run(Job(tmp_path / "a"), "hold=10", "gpu=1", "hold=20")
    after = run(Job(tmp_path / "b"), "gpu=1", "hold=15", "gpu=2", "hold=11", "gpu=3", "hold=4")
    document = diff_json(before, after, "--max-growth", "3M", status=1)
    assert [
        (device["before"]["index"], device["after"]["index"], device["growth_bytes"] // MIB)
        for device in document["processes"][0]["devices"]
    ] == [(1, 1, -5), (0, 2, 1), (None, 3, 4)]
    text = diff_text(before, after)
    assert "GPU 2 (GPU 0 in BEFORE)" in text and "GPU 3 (only in AFTER)" in text
    assert "GPU 3 (only in BEFORE)" in diff_text(after, before)


def test_jobs_of_one_folder(job):
    for name, size in [("first", 1), ("second", 10), ("third", 100)]:
        run(job, f"hold={size}", CUTRACE_JOB=name)

    def growth(*options):
        return diff_json(job.out, f"{job.out}/", *options)["growth_bytes"] // MIB

    assert growth() == 90
    assert growth("--before-job", "first") == 99
    assert growth("--after-job", "second") == 9
    assert growth("--before-job", "third", "--after-job", "first") == -99
    assert "BEFORE and AFTER are the same run." in diff_text(job.out, job.out, "--job", "first")
    refusal = cutrace("diff", job.out, job.out, "--before-job", "none", status=2)
    assert "the newest are: third, second, first" in refusal.stderr


def test_runs_that_reuse_a_rendezvous(job):
    for size in (1, 10, 100):
        run(job, f"hold={size}", RANK=0, WORLD_SIZE=1, MASTER_ADDR="node0.invalid", MASTER_PORT=1)
    assert diff_json(job.out, job.out)["growth_bytes"] == 90 * MIB


def test_an_unreadable_trace_among_others(runs, tmp_path):
    after = shutil.copytree(runs["small"], tmp_path / "out")
    (after / "rank1.cutrace").write_text("not a trace")
    result = cutrace("diff", runs["small"], after, "--max-growth", "1G", status=2)
    assert "rank1.cutrace: not a cutrace trace" in result.stderr
    assert "Some of AFTER's traces cannot be read" in result.stdout


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["A"], "give two paths"),
        (["A", "A", "A"], "give two paths"),
        (["A", "missing"], "missing: No such file"),
        (["missing", "A", "--json"], "missing: No such file"),
        (["A", "A", "--max-growth", "5%"], 'takes a size such as 0, 200M or 1.5G, not "5%"'),
        (["A", "A", "--max-growth=-1M"], "takes a size"),
        (["A", "A", "--max-growth"], "--max-growth needs a value"),
        (["A", "A", "--as-recorded"], "--as-recorded goes with --max-growth"),
        (["A", "A", "--rank", "3"], "has no trace of rank 3"),
    ],
)
def test_bad_usage(runs, arguments, message):
    result = cutrace("diff", *(runs["small"] if a == "A" else a for a in arguments), status=2)
    assert message in result.stderr and not result.stdout
