"""The settings that whatif takes, and what it says of a trace that is not PyTorch's."""

import gzip
import json
import sys

import pytest
from support.harness import ONE_ALLOCATION, ROOT, Job, cutrace
from support.safety import run_both

BOTH = "expandable_segments:True,max_split_size_mb:128"


@pytest.fixture(scope="module")
def trace(tmp_path_factory):
    job = Job(tmp_path_factory.mktemp("job"))
    job.run(sys.executable, "-c", ONE_ALLOCATION)
    return job.out


def results(trace, *options):
    return json.loads(cutrace("whatif", trace, "--json", *options).stdout)["results"]


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        (BOTH, BOTH),
        (" max_split_size_mb : 128 , expandable_segments: true, ", BOTH),
        (f'PYTORCH_CUDA_ALLOC_CONF="{BOTH}"', BOTH),
        (f"export PYTORCH_ALLOC_CONF='{BOTH}'", BOTH),
        (f"set PYTORCH_CUDA_ALLOC_CONF={BOTH}\r\n", BOTH),
        ("EXPANDABLE_SEGMENTS=TRUE,max_split_size_mb=64,max_split_size_mb=128", BOTH),
        (f"backend:native,{BOTH},pinned_num_register_threads:8", BOTH),
        ("expandable_segments:False", ""),
        ("roundup_power2_divisions:1", ""),
        ("PYTORCH_CUDA_ALLOC_CONF=", ""),
        ("default", ""),
        ("per_process_memory_fraction:.50", "per_process_memory_fraction:0.5"),
        ("roundup_power2_divisions:[256:4, >:4]", "roundup_power2_divisions:4"),
        (
            "roundup_power2_divisions:[256:1, 512:2, 1024:4, >:8]",
            "roundup_power2_divisions:[256:1,512:2,1024:4,>:8]",
        ),
    ],
)
def test_settings_as_people_type_them(trace, typed, meant):
    assert results(trace, "--conf", typed) == results(trace, "--conf", meant)
    assert results(trace, "--conf", typed)[0]["conf"] == meant


@pytest.mark.parametrize(
    ("option", "complaint"),
    [
        ("--conf=expandable_segment:True", 'no setting is named "expandable_segment"'),
        ("--conf=expandable_segments", "takes True or False"),
        ("--conf=expandable_segments:1", 'takes True or False, not "1"'),
        ("--conf=expandable_segments:True max_split_size_mb:128", "takes True or False"),
        ("--conf=max_split_size_mb:19", "from 20 up"),
        ("--conf=max_split_size_mb:128MB", 'not "128MB"'),
        ("--conf=max_split_size_mb:-128", "from 20 up"),
        ("--conf=max_split_size_mb:32,large_segment_size_mb:64", "cannot be below"),
        ("--conf=roundup_power2_divisions:3", "a power of two"),
        ("--conf=roundup_power2_divisions:[256:2", "a power of two"),
        ("--conf=roundup_power2_divisions:[300:2]", "a power of two"),
        ("--conf=per_process_memory_fraction:80", "up to 1"),
        ("--conf=per_process_memory_fraction:nan", "up to 1"),
        ("--conf=backend:cudaMallocAsync", "only native"),
        ("--conf=\x1b[2J", "\\x1b"),
        ("--capacity=80", "such as 80G"),
        ("--capacity=lots", "such as 80G"),
        ("--capacity=1000T", "such as 80G"),
        ("--conf", "needs a value"),
    ],
)
def test_mistakes_are_named(trace, option, complaint):
    result = cutrace("whatif", trace, option, status=2)
    assert complaint in result.stderr and not result.stdout


def test_capacities_as_people_type_them(trace):
    for typed in "24G", "24 gb", "24GiB", "24576M":
        assert results(trace, "--capacity", typed)[0]["capacity_bytes"] == 24 << 30


def test_a_trace_with_no_tensor_layer(trace):
    assert {(r["fits"], "no tensor layer" in r["reason"]) for r in results(trace)} == {(None, True)}
    assert "uncertain" in cutrace("whatif", trace).stdout


def test_a_trace_from_before_sizes_asked_for_were_recorded(tmp_path):
    fixture, trace = ROOT / "tests/fixtures/format-1/torch-oom.cutrace.gz", tmp_path / "old.cutrace"
    trace.write_bytes(gzip.decompress(fixture.read_bytes()))
    # torch-pages is the same job under expandable segments, where it failed too.
    assert results(trace, "--conf=expandable_segments:True")[0]["fits"] is False
    assert results(trace, "--conf=default", "--capacity=2G")[0]["answer"] == "gets-further"


def test_a_trace_that_lost_events(job):
    steps = ["stall=1", "churn=20000", "stall=0", "churn=100"]
    run_both(job, "script", *steps, preload="scarce_memory", CUTRACE_SIZE="1M")
    assert {(r["fits"], "were lost" in r["reason"]) for r in results(job.out)} == {(None, True)}
