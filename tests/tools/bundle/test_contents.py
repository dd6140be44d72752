"""What a bundle keeps of a job, at any size."""

import json
import pickle
import random
import subprocess
import zipfile

import pytest
from support import format_writer as forge
from support.bundling import (
    bundle,
    every_byte,
    files_in,
    fixture_in,
    identity_of,
    processes,
    traces_in,
    without_names,
)
from support.harness import BUILD, MIB, Job, cutrace, sample


def timeline(path, *options):
    return json.loads(cutrace("timeline", path, "--json", *options).stdout)["rows"]


@pytest.mark.parametrize("name", ["torch-oom", "torch-pages", "killed", "wrapped"])
def test_every_figure_is_the_originals(job, name):
    original = fixture_in(job, name)
    path, printed = bundle(original)
    assert ": whole" in printed and "Trimmed" not in printed
    for options in ["--blocks", "--at", "peak"], ["--blocks", "--at", "oom"], []:
        assert without_names(processes(path, *options)) == without_names(
            processes(original, *options)
        )
    assert timeline(path) == timeline(original)
    assert "Each function holds as much" in cutrace("diff", original, path).stdout
    kept, answer = (cutrace("whatif", source, "--json").stdout for source in (path, original))
    assert json.loads(kept)["results"] == json.loads(answer)["results"]


def test_it_lists_what_it_holds(job):
    path, printed = bundle(fixture_in(job, "torch-oom"))
    files = files_in(path)
    assert sorted(files) == [
        "contents.txt",
        "issue.md",
        "report.html",
        "report.txt",
        "traces/host1-14.cutrace",
    ]
    assert all(name in printed for name in files) and files["contents.txt"].decode() in printed
    assert files["report.txt"].decode() == cutrace("report", path).stdout
    assert files["report.txt"] in files["issue.md"]


def test_a_snapshot_becomes_a_bundle(job):
    frames = [{"filename": "/home/zquentin/train.py", "line": 7, "name": "step"}]
    block = {"size": 2 * MIB, "requested_size": 2 * MIB, "state": "active_allocated"}
    segment = {"device": 0, "address": 1 << 40, "total_size": 2 * MIB, "stream": 0}
    segment |= {"segment_type": "large", "blocks": [block | {"frames": frames}]}
    snapshot = job.folder / "snapshot.pickle"
    snapshot.write_bytes(pickle.dumps({"segments": [segment], "device_traces": [[]]}))
    path, _ = bundle(snapshot)
    assert processes(path)[0]["devices"][0]["live_bytes"] == 2 * MIB
    assert without_names(processes(path)) == without_names(processes(snapshot))
    assert processes(path)[0]["host"] == processes(snapshot)[0]["host"]
    assert b"zquentin" not in every_byte(path)


def test_it_loses_no_file(job):
    original = fixture_in(job, "killed")
    path, _ = bundle(original)
    before = original.read_bytes(), path.read_bytes()
    cutrace("bundle", job.out, "-o", original, status=2)
    cutrace("bundle", path, "-o", path, status=2)
    cutrace("bundle", path / "traces/host1-38.cutrace", "-o", path, status=2)
    assert "the file to write" in cutrace("report", job.out, "--html", path, status=2).stderr
    cutrace("bundle", job.folder / "missing", "-o", path, status=2)
    assert "1M to 4G" in cutrace("bundle", job.out, "--max-size", "25", status=2).stderr
    assert (original.read_bytes(), path.read_bytes()) == before


@pytest.mark.parametrize("name", ["killed", "torch-oom"])
def test_damage_is_passed_on(job, name):
    original = fixture_in(job, name)
    data = original.read_bytes()
    original.write_bytes(data[: 4096 + len(data.rstrip(b"\0")[4096:]) // 2])
    (expected,) = processes(original)
    path, printed = bundle(original)
    assert not expected["exact"] and expected["notes"][-1] in printed
    assert without_names(processes(path)) == [without_names(expected)]


@pytest.fixture(scope="module")
def long_job(tmp_path_factory):
    """Three ranks that each record more than a bundle of 1M has room for."""
    job = Job(tmp_path_factory.mktemp("long"))
    program = job.folder / "synthetic"  # with no lines, which a bundle's paths no longer lead to
    subprocess.run(["strip", "-g", "-o", program, BUILD / "bench/synthetic"], check=True)
    for rank in range(3):
        variables = {"RANK": rank, "WORLD_SIZE": 3, "CUTRACE_JOB": "long", "CUTRACE_SIZE": "8M"}
        job.run(program, 2000, 1_000_000, 8, 1, LD_LIBRARY_PATH=BUILD / "bench", **variables)
    return job


def test_old_events_go_first_and_the_rest_is_exact(long_job):
    path, printed = bundle(long_job.out, "--max-size", "1M")
    assert path.stat().st_size <= MIB < sum(trace.stat().st_size for trace in long_job.traces())
    assert "rank0-host1" in printed and "old events dropped" in printed
    for kept, original in zip(processes(path), long_job.processes(), strict=True):
        assert kept["detailed_from"] > 0 and kept["exact"] and kept["events"] == original["events"]
        for part in "devices", "oom":
            assert without_names(kept[part]) == without_names(original[part])
    first = processes(path, "--rank", 0)[0]
    middle = (first["detailed_from"] + first["duration"]) / 2
    options = "--rank", 0, "--blocks", "--at", f"{middle:.6f}"
    assert without_names(processes(path, *options)[0]["devices"]) == without_names(
        long_job.process(*options)["devices"]
    )
    rows = timeline(path, "--rank", 0)
    assert rows[0]["time"] == long_job.timeline("--rank", 0)[0]["time"] < first["detailed_from"]
    assert (
        max(row["allocated_bytes"] for row in rows) == first["devices"][0]["peak_allocated_bytes"]
    )


def forge_ranks(job, count, blocks, failing):
    """Rank N ends with `blocks` blocks and one of N + 1 MiB, after a spike of 1 GiB more."""
    chance = random.Random(1)
    sizes = [chance.randrange(1, MIB) for _ in range(blocks)]
    common = [site for n in range(1, 21) for site in forge.python_site(n, "/w/train.py", f"f{n}")]
    common += [
        forge.event(forge.ALLOC, address=(n + 1) << 21, size=size, stack=1 + n % 20, time=n)
        for n, size in enumerate(sizes)
    ]
    shared = forge.chunk(1, forge.batch(common))
    job.out.mkdir()
    for rank in range(count):
        own = [
            forge.event(forge.ALLOC, address=1 << 50, size=(rank + 1) * MIB, stack=1, time=blocks),
            forge.event(forge.ALLOC, address=1 << 51, size=1024 * MIB, stack=2, time=blocks + 1),
            forge.event(forge.FREE, address=1 << 51, time=blocks + 2),
            *[forge.event(forge.FAILURE, forge.v(0, 0, 0), size=1 << 40, stack=3)]
            * (rank == failing),
            forge.event(forge.EXIT),
        ]
        summary = forge.summary(failures=rank == failing)
        front = forge.header(rank, f"node{rank // 8}", summary=summary)
        last = forge.chunk(2, forge.batch(own), time=blocks)
        (job.out / f"{rank}.cutrace").write_bytes(front + shared + last)
    return sum(sizes)


@pytest.mark.parametrize(
    ("count", "blocks", "size", "fate"),
    [
        (16, 12000, "1M", "blocks summed by site"),
        (560, 300, "1M", "only totals kept"),
        (1024, sample(300, 20000), sample("2M", "20M"), "Trimmed to fit"),
    ],
)
def test_every_rank_keeps_its_totals(job, count, blocks, size, fate):
    failing = count - 3
    held = forge_ranks(job, count, blocks, failing)
    path, printed = bundle(job.out, "--max-size", size)
    assert path.stat().st_size <= int(size[:-1]) * MIB and fate in printed
    seen = processes(path)
    assert [process["rank"] for process in seen] == list(range(count))
    for rank, process in enumerate(seen):
        (device,) = process["devices"]
        assert device["live_bytes"] == held + (rank + 1) * MIB
        assert sum(site["bytes"] for site in device["live_sites"]) == device["live_bytes"]
        assert device["peak_allocated_bytes"] == device["live_bytes"] + 1024 * MIB
        assert bool(process["oom"]) == (rank == failing)
    assert seen[failing]["exact"] and seen[failing]["detailed_from"] == 0
    files = files_in(path)
    assert files["report.txt"].count(b" host") >= count
    assert b"train.py:3 f3" in files["issue.md"] and len(files["issue.md"]) < 20000


@pytest.mark.parametrize(
    ("sites", "blocks", "letters", "fate", "named"),
    [
        (20, 20, 8, "all events dropped", 20),
        (2000, 20, 1500, "all events dropped", 20),
        (100, 300_000, 8, "blocks summed by site", 100),
        (2000, 2000, 1500, "blocks summed by site", 64),
    ],
)
def test_a_trace_with_no_room_for_events_keeps_its_stacks(job, sites, blocks, letters, fate, named):
    """Blocks go to the sites in turn, and the first sites have the largest."""
    chance = random.Random(1)
    events = []
    for n in range(1, sites + 1):
        events += forge.python_site(n, "/w/train.py", chance.randbytes(letters // 2).hex())
    for n in range(blocks):
        size = (sites - n % sites) * MIB + chance.randrange(MIB)
        events.append(
            forge.event(
                forge.ALLOC,
                address=n << 32 | chance.getrandbits(20) | 1,
                size=size,
                stack=1 + n % sites,
            )
        )
    original = job.folder / "a.cutrace"
    batches = [events[start : start + 50_000] for start in range(0, len(events), 50_000)]
    noise = ({name: chance.getrandbits(63) for name in ("a", "b", "size")} for _ in range(50_000))
    original.write_bytes(forge.trace(*batches, [forge.event(forge.SAMPLE, **n) for n in noise]))
    path, printed = bundle(original, "--max-size", "1M", "--no-redact")
    assert fate in printed and ("summed" in printed) == ("summed" in fate)
    names = [site["name"].split()[0] for site in processes(path)[0]["devices"][0]["live_sites"]]
    assert [name for name in names if "train.py" in name] == [
        f"train.py:{n}" for n in range(1, named + 1)
    ]


def test_ranks_past_all_room_are_named(job):
    forge_ranks(job, 2000, 1, failing=1999)
    path, printed = bundle(job.out, "--max-size", "1M")
    ranks = sorted(identity_of(trace).rank for trace in traces_in(path))
    assert path.stat().st_size <= MIB and len(ranks) > 500
    assert ranks == [*range(len(ranks) - 1), 1999]
    assert f"ranks {len(ranks) - 1}-1998: left out" in printed
    with zipfile.ZipFile(path) as archive:
        assert archive.testzip() is None
