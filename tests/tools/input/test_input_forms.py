"""Traces and snapshots as people pass them: in folders, compressed, in tars, and through pipes."""

import gzip
import io
import json
import lzma
import os
import pickle
import random
import shutil
import struct
import subprocess
import sys
import tarfile
import zipfile

import pytest
import zstandard
from support import format_writer as forge
from support.bad_streams import BAD_STREAMS, COMPRESSORS
from support.bad_zips import zipped
from support.bundling import bundle, files_in
from support.format_reader import CHECKPOINT, INDEX
from support.harness import (
    ALLOCATE,
    CLI,
    GIB,
    MIB,
    ROOT,
    Job,
    clean_environment,
    cutrace,
    report_within_limits,
)

FIXTURES = ROOT / "tests/fixtures"
SNAPSHOT = FIXTURES / "snapshots/2.16-fragmented.pickle"


def shell(script, folder, status=0, **variables):
    """Runs bash in `folder`, with the CLI as $C and the usual limit on descriptors."""
    environment = clean_environment() | {"C": CLI, **variables}
    result = subprocess.run(
        ["bash", "-ec", f"ulimit -Sn 1024; {script}"],
        cwd=folder,
        env={name: str(value) for name, value in environment.items()},
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        timeout=120,
    )
    assert result.returncode == status, result.stderr
    return result


def held(result):
    """Each process's rank and live MiB, from a report that had nothing to complain of."""
    assert result.stderr == ""
    processes = json.loads(result.stdout)["processes"]
    return [(p["rank"], p["devices"][0]["live_bytes"] / MIB) for p in processes]


def report(path):
    return cutrace("report", "--json", path)


def refusal(path):
    result = cutrace("report", path, status=2)
    assert result.stdout == ""
    return result.stderr.removeprefix(f"cutrace: {path}: ").rstrip()


def trace(rank):
    """Rank N holds N + 1 MiB."""
    return forge.trace([forge.event(forge.ALLOC, address=GIB, size=(rank + 1) * MIB)], rank=rank)


def expected(count):
    return [(rank, rank + 1) for rank in range(count)]


def write(folder, files):
    for name, data in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(data)
    return folder


def tarred(files):
    out = io.BytesIO()
    with tarfile.open(fileobj=out, mode="w") as archive:
        for name, data in files.items():
            entry = tarfile.TarInfo(name)
            entry.size = len(data)
            archive.addfile(entry, io.BytesIO(data))
    return out.getvalue()


@pytest.fixture(scope="module")
def recorded(tmp_path_factory):
    """Two nodes' folders, each with a rank that held its MiB and then ran out of memory."""
    job = Job(tmp_path_factory.mktemp("recorded"))
    for rank in range(2):
        settings = {"RANK": rank, "WORLD_SIZE": 2, "CUTRACE_JOB": "job"}
        settings["CUTRACE_DIR"] = job.folder / f"nodes/node{rank}/cutrace-out"
        job.run(sys.executable, ALLOCATE, f"hold={rank + 1}", "1:hold=1000000", **settings)
    return job.folder / "nodes"


# What makes each form from ./nodes, and how it is passed.
JOB_FORMS = {
    "per-node folders": ("", "nodes"),
    "linked folders": ("mkdir x; ln -s ../nodes/node{0,1} x; ln -s .. x/up", "x"),
    "a shared disk, fetched twice": ("mkdir x; cp -r nodes x/a; cp -r nodes x/b; gzip -r x/b", "x"),
    "compressed traces": ("gzip nodes/node0/*/*.cutrace; xz nodes/node1/*/*.cutrace", "nodes"),
    "plain and compressed": ("gzip -k nodes/*/*/*.cutrace", "nodes"),
    "tar of both": ("gzip -k nodes/*/*/*.cutrace; tar cf x nodes", "x"),
    "folder with a bundle": ("mkdir x; touch x/notes.txt; $C bundle nodes -o x/b.zip", "x"),
    "folder with a tar": ("mkdir -p x/y; tar czf x/y/a.tgz nodes", "x"),
    "a tar for each node": ("mkdir x; for n in 0 1; do tar czf x/$n.tgz nodes/node$n; done", "x"),
    "a tar in each node's folder": (
        "for n in 0 1; do mkdir -p x/$n; tar cf x/$n/out.tar nodes/node$n; done",
        "x",
    ),
    "a tar, plain and compressed": ("mkdir x; tar cf x/a.tar nodes; gzip -k x/a.tar", "x"),
    "two bundles": (
        "mkdir x; $C bundle nodes -o x/a.zip; $C bundle nodes --hash-names -o x/b.zip",
        "x",
    ),
    "tar": ("tar cf x nodes", "x"),
    "tar.gz": ("tar czf x nodes", "x"),
    "tar.xz": ("tar cJf x nodes", "x"),
    "tar.bz2": ("tar cjf x nodes", "x"),
    "tar from macOS": ("echo fork > nodes/._a.cutrace; tar --format=pax -czf x nodes", "x"),
    "tar of compressed": ("gzip nodes/*/*/*.cutrace; tar cf x nodes", "x"),
    "tar of tars": ("for n in 0 1; do tar czf $n.tgz nodes/node$n; done; tar cf x ?.tgz", "x"),
    "tar of a bundle": ("$C bundle nodes -o b.zip; tar czf x b.zip", "x"),
    "gzipped bundle": ("$C bundle nodes -o - | gzip > x", "x"),
    "redirected tar": ("tar czf x nodes", "- < x"),
    "piped tar": ("", "- < <(tar c nodes)"),
    "one tar after another": ("", "<(tar c nodes/node0; tar c nodes/node1)"),
    "one tar.gz after another": ("", "- < <(tar cz nodes/node0; tar cz nodes/node1)"),
    "piped bundle": ("", "- < <($C bundle nodes -o - 2> log)"),
    "bundle of a pipe": ("$C bundle nodes -o - | $C bundle - -o - > x", "x"),
    "process substitution": ("", "<(tar cz nodes)"),
    "named pipe": ("mkfifo x; tar c nodes > x & true", "x"),
}


@pytest.mark.parametrize("form", JOB_FORMS)
def test_a_job(tmp_path, recorded, form):
    shutil.copytree(recorded, tmp_path / "nodes")
    make, path = JOB_FORMS[form]
    script = f"{{ {make or 'true'}; }} &> log; $C report --json {path}"
    assert held(shell(script, tmp_path)) == expected(2)


@pytest.mark.parametrize(
    "path", ["s.pickle.zst", "folder", "s.tar.gz", "- < s.tar.gz", "- < <(cat s.pickle.zst)"]
)
def test_every_command(tmp_path, path):
    """A snapshot serves whatif too. Each command must give what it gives for the plain file."""
    data = SNAPSHOT.read_bytes()
    files = {"s.pickle": data, "s.pickle.zst": zstandard.compress(data)}
    files["s.tar.gz"] = gzip.compress(tarred({"s.pickle": data}))
    write(tmp_path, files | {"folder/node0/s.pickle.xz": lzma.compress(data)})
    commands = ["report {}", "timeline --csv {}", "top {}", "whatif {}"]
    commands += ["export --format csv -o - {}", "diff --max-growth 0 --as-recorded s.pickle {}"]
    commands += ["bundle -o b.zip {} > log; $C timeline --csv b.zip"]
    for command in commands:
        plain, given = (shell("$C " + command.format(p), tmp_path) for p in ("s.pickle", path))
        lines = [[x for x in r.stdout.splitlines() if not is_named(x)] for r in (plain, given)]
        assert lines[0] and (lines[1], given.stderr) == (lines[0], plain.stderr)


def is_named(line):
    """A snapshot's job goes by its file's name, which standard input does not have."""
    return "s.pickle" in line or line.startswith(("AFTER", "Job -", "job -"))


@pytest.mark.parametrize("suffix", COMPRESSORS)
def test_one_compressed_trace_with_no_program_to_unpack_it(tmp_path, suffix):
    write(tmp_path, {"download": COMPRESSORS[suffix](trace(3))})
    assert held(cutrace("report", "--json", tmp_path / "download", PATH="/none")) == [(3, 4)]


@pytest.mark.parametrize("path", ["- < a", "- < <(cat a)", "/dev/stdin < <(cat a)", "<(gzip < a)"])
def test_one_trace_from_standard_input(tmp_path, path):
    assert held(shell(f"$C report --json {path}", write(tmp_path, {"a": trace(3)}))) == [(3, 4)]


@pytest.mark.parametrize(
    "make",
    [
        "tar cSf x a.cutrace",
        "tar --format=pax -cSzf x a.cutrace",
        "tar czf x a.cutrace",
        "cp a.gz x",
    ],
)
def test_a_released_trace_of_a_killed_process_with_its_hole(tmp_path, make):
    """Its last event is in the queue, which is after the hole."""
    shutil.copy(FIXTURES / "format-1/killed.cutrace.gz", tmp_path / "a.gz")
    shell(f"zcat a.gz | cp --sparse=always /dev/stdin a.cutrace; {make}", tmp_path)
    for path in "x", "<(cat x)":
        result = shell(f"$C report --json {path}", tmp_path, TMPDIR="/none")
        assert held(result) == held(report(tmp_path / "a.cutrace"))


@pytest.mark.parametrize("pack", [tarred, zipped])
def test_large_traces_are_unpacked_one_at_a_time(tmp_path, pack):
    files = {f"{rank}.cutrace": trace(rank) + b"x" * (30 * MIB) for rank in range(3)}
    path = write(tmp_path, {"x": pack(files)}) / "x"
    assert held(cutrace("report", "--json", path, TMPDIR="/none")) == expected(3)


@pytest.mark.parametrize("pack", [tarred, zipped])
def test_large_traces_in_any_order(tmp_path, pack):
    files = {f"{rank}.cutrace": trace(rank) + b"x" * MIB for rank in (3, 0, 4, 1, 2, 5)}
    assert held(cutrace("report", "--json", write(tmp_path, {"x": pack(files)}) / "x")) == expected(
        6
    )


@pytest.mark.skipif(not os.path.exists("/proc/self/io"), reason="the kernel counts no reads")
def test_the_list_of_a_zip_is_not_read_again_for_each_large_trace(tmp_path):
    ranks, names, length = 100, 2000, 2000
    files = {f"{rank}.cutrace": trace(rank) + bytes(MIB) for rank in sorted(range(ranks), key=str)}
    files |= {str(number).rjust(length, "x"): b"" for number in range(names)}
    write(tmp_path, {"x.zip": zipped(files)})
    # A shell's count takes in those of its children.
    result = shell("$C report --json x.zip; grep rchar /proc/$$/io > reads", tmp_path)
    assert held(result) == expected(ranks)
    assert int((tmp_path / "reads").read_text().split()[1]) < ranks * names * length / 2


def test_holes_count_against_no_limit(tmp_path):
    for rank in range(100):
        write(tmp_path, {f"job/{rank}.cutrace": trace(rank)})
        os.truncate(tmp_path / f"job/{rank}.cutrace", 64 * MIB)
    shell("tar cSzf sparse job; tar czf dense job/[01].cutrace; gzip job/0.cutrace", tmp_path)
    for path, count in ("sparse", 100), ("dense", 2), ("job/0.cutrace.gz", 1):
        assert held(shell(f"$C report --json {path}", tmp_path, TMPDIR="/none")) == expected(count)


@pytest.mark.parametrize("suffix", [".oom.txt", ".last-oom.txt", ".dump.txt", ".oom.txt.gz"])
def test_a_saved_report_stands_for_its_trace(tmp_path, suffix):
    saved = write(tmp_path, {f"a{suffix}": b"text", "b.cutrace": trace(0)}) / f"a{suffix}"
    assert refusal(saved) == "it is a saved report, and its trace a.cutrace is not beside it"
    write(tmp_path, {"a.cutrace.gz": gzip.compress(trace(1))})
    assert held(report(saved)) == [(1, 2)]
    assert refusal(tmp_path / f"b{suffix}") == "No such file or directory"


@pytest.mark.parametrize("start", ["", "./"])
def test_a_path_inside_an_archive(tmp_path, start):
    files = {"n0/a.cutrace": trace(0), "n1/b.cutrace.gz": gzip.compress(trace(1))}
    files |= {"n1/c.cutrace": trace(2), "n10/d.cutrace": b""}
    tar = tarred({start + name: data for name, data in files.items()})
    path = write(tmp_path, {"x": tar, "cut": tar[:600]}) / "x"
    ranks = {"n0/a.cutrace": [0], "./n0/a.cutrace": [0], "n1/b.oom.txt": [1], "n1/": [1, 2]}
    for name, wanted in ranks.items():
        assert held(report(f"{path}/{name}")) == [(rank, rank + 1) for rank in wanted]
    assert refusal(path / "n0/z.cutrace") == "no trace by that name is in the file"
    assert refusal(path / "n10/d.cutrace") == "the file is empty"
    assert refusal(tmp_path / "cut/n1/c.cutrace").endswith(CUT)


def test_the_report_that_the_recorder_saved(recorded):
    (saved,) = recorded.glob("node1/*/*.oom.txt")
    assert held(report(saved)) == [(1, 2)]
    assert "no trace to match" not in cutrace("diff", recorded, saved).stdout


@pytest.mark.parametrize("form", ["folder", "tar", "zip"])
def test_1024_compressed_traces(tmp_path, form):
    """Rank 441's first bytes happen to have the checksum of a tar's header."""
    files = {f"x/{rank}/a.cutrace.gz": gzip.compress(trace(rank)) for rank in range(1024)}
    packers = {"tar": tarred, "zip": zipped}
    write(tmp_path, files if form == "folder" else {"x": packers[form](files)})
    assert held(shell("$C report --json x", tmp_path)) == expected(1024)


@pytest.mark.parametrize("make", ["mv s x", "tar czf x s", "tar --hard-dereference -czf x s"])
def test_1024_snapshots(tmp_path, make):
    write(tmp_path, {"s/rank0.pickle": (FIXTURES / "snapshots/2.16-still.pickle").read_bytes()})
    ((_, size),) = held(report(tmp_path / "s"))
    for rank in range(1, 1024):
        os.link(tmp_path / "s/rank0.pickle", tmp_path / f"s/rank{rank}.pickle")
    result = shell(f"{make}; $C report --json x", tmp_path)
    assert held(result) == [(rank, size) for rank in range(1024)]


def test_snapshots_with_no_rank_are_given_no_pid(tmp_path):
    still = FIXTURES / "snapshots/2.16-still.pickle"
    write(tmp_path, {"n0/s.pickle": SNAPSHOT.read_bytes(), "n1/s.pickle": still.read_bytes()})
    text = cutrace("report", tmp_path).stdout
    assert [line.split()[:2] for line in text.splitlines()[4:6]] == [["-", "-"]] * 2
    assert "Its file as PATH shows another" in text


def test_what_outgrows_memory_goes_to_tmpdir(tmp_path):
    files = {f"{rank}.cutrace": trace(rank) + b"x" * (30 * MIB) for rank in range(3)}
    path = write(tmp_path, {"x": zstandard.compress(tarred(files))}) / "x"
    assert held(report(path)) == expected(3)
    assert "set TMPDIR" in cutrace("report", path, TMPDIR="/none").stderr


def test_a_name_in_a_zip_that_cannot_be_decoded(tmp_path):
    data = zipped({"é.cutrace": trace(0), "é.txt": b"text"}).replace("é".encode(), b"\xff\xff")
    assert held(report(write(tmp_path, {"x": data}) / "x")) == expected(1)


def test_a_folder_with_traces_hides_what_is_below_it(tmp_path):
    files = {"a.cutrace": trace(0), "old/b.cutrace": trace(1), "b.zip": b"", "c.pkl": b""}
    assert held(report(write(tmp_path, files))) == expected(1)


@pytest.mark.parametrize("order", ["ab", "ba"])
def test_of_two_copies_of_a_trace_the_later_counts(tmp_path, order):
    allocations = [forge.event(forge.ALLOC, address=n * GIB, size=MIB) for n in (1, 2, 3)]
    early = forge.header(rank=0) + forge.chunk(1, forge.batch(allocations[:1]))
    late = forge.trace(allocations, rank=0, summary=forge.summary(0))
    write(tmp_path, {f"{order[0]}/x.cutrace": early, f"{order[1]}/x.cutrace": late})
    assert held(report(tmp_path)) == [(0, 3)]


def test_a_bundle_beside_its_traces_does_not_stand_in_for_them(tmp_path):
    job = Job(tmp_path)
    job.run(sys.executable, ALLOCATE, "hold=1", CUTRACE_JOB="train")
    shell(f"$C bundle {job.out} -o b.zip; unzip -q b.zip -d a", tmp_path)
    assert [p["job"] for p in json.loads(report(tmp_path).stdout)["processes"]] == ["train"]


@pytest.mark.parametrize("stray", ["args.pkl", "data/args.pkl", "code.zip"])
@pytest.mark.parametrize("name", ["node0/a.cutrace", "a.tar", "node0/a.tar"])
def test_a_stray_pickle_or_zip_hides_nothing(tmp_path, stray, name):
    files = {name: tarred({"a.cutrace": trace(0)}) if name.endswith("tar") else trace(0)}
    files[stray] = zipped({"a.py": ""}) if stray.endswith("zip") else pickle.dumps({"lr": 1})
    result = report(write(tmp_path, files))
    assert all(stray in line for line in result.stderr.splitlines())
    assert [process["rank"] for process in json.loads(result.stdout)["processes"]] == [0]


@pytest.mark.parametrize(("count", "size"), [(513, 0), (3, 2 * GIB)])
def test_a_data_set_of_tars_is_not_read(tmp_path, count, size):
    for number in range(count):
        with open(tmp_path / f"{number}.tar", "wb") as shard:
            shard.truncate(size)
    assert refusal(tmp_path).startswith("its archives are past the limit of 512 files or 4 GiB")


def test_the_search_is_bounded(tmp_path):
    write(tmp_path, {"1/2/3/4/5/a.cutrace": trace(0), ".cache/a.cutrace": trace(1)})
    assert refusal(tmp_path) == "no *.cutrace files here or up to four folders down"
    assert held(report(tmp_path / "1")) == expected(1)
    for number in range(10_000):
        (tmp_path / f"d{number}").mkdir()
    assert refusal(tmp_path).startswith("the search stopped at 10,000 folders")


NOISE = random.Random(1).randbytes(200_000)
PICKLE = b"\x80\2" + NOISE
CUT = "the file is cut short, as by a download that did not finish"
REFUSED = {
    "a.oom.txt": (b"", "it holds saved reports, but not their *.cutrace files"),
    "login.zip": (b"<html>Sign in", "not a zip, or a tar"),
    "pointer.pickle": (b"version https://git-lfs", "not a pickle"),
    "a.cutrace.gz": (gzip.compress(b""), "the file is empty"),
    "a.cutrace.zst": (zstandard.compress(b"text"), "not a cutrace trace"),
    "a.cutrace.lz4": (b"\4\x22\x4d\x18\x64\x40\xa7" + bytes(9), "cutrace unpacks only zip, tar,"),
    "a.7z": (b"7z\xbc\xaf\x27\x1c" + bytes(99), "cutrace unpacks only zip, tar,"),
    "other.tar": (tarred({"a.txt": b""}), "the tar holds no *.cutrace files"),
    "cut.tar": (tarred({"a.txt": NOISE, "a.cutrace": trace(0)})[:100_000], CUT),
    "end.cutrace.gz": (gzip.compress(trace(0))[:-3], CUT),
    "cut.tgz": (gzip.compress(tarred({"a.pickle": PICKLE}))[:150_000], CUT),
    "bad.pickle.xz": (lzma.compress(PICKLE).replace(NOISE[999:1009], bytes(10)), "is damaged"),
    "deep.tar": (tarred({"b.tar": tarred({"c.zip": zipped({"a.cutrace": trace(0)})})}), "nesting"),
    "deep.tar.gz": (gzip.compress(gzip.compress(gzip.compress(trace(0)))), "limit on nesting"),
}
for ending, compress in COMPRESSORS.items():
    REFUSED[f"cut.cutrace.{ending}"] = compress(trace(0))[:60], CUT
    REFUSED[f"cut.pickle.{ending}"] = compress(PICKLE)[:150_000], CUT


@pytest.mark.parametrize("names", REFUSED)
def test_the_reason_for_a_refusal(tmp_path, names):
    data, reason = REFUSED[names]
    assert reason in refusal(write(tmp_path, dict.fromkeys(names.split(), data)))


@pytest.mark.parametrize(
    ("script", "reason"),
    [
        ("true | $C report -", "nothing came through it"),
        ("yes | $C report -", "not a cutrace trace"),
        ("$C report - < /dev/zero", "not a cutrace trace"),
        ("cat a /dev/zero | $C report -", "the file is longer than its header allows"),
        ("$C report - <&-", "standard input is closed"),
        ("$C report - < .", "Is a directory"),
    ],
)
def test_standard_input_that_is_of_no_use(tmp_path, script, reason):
    result = shell(script, write(tmp_path, {"a": trace(0)}), status=2)
    assert result.stderr == f"cutrace: -: {reason}\n"


def test_a_terminal_is_not_waited_for():
    ours, theirs = os.openpty()
    with open(ours), open(theirs) as terminal:
        result = subprocess.run([CLI, "report", "-"], stdin=terminal, capture_output=True)
    assert result.returncode == 2 and b"standard input is a terminal" in result.stderr


def test_a_cut_tar_yields_the_traces_before_the_cut(tmp_path):
    data = tarred({"a.cutrace": trace(0), "a.txt": NOISE, "b.cutrace": trace(1)})
    path = write(tmp_path, {"x": gzip.compress(data)[:150_000]}) / "x"
    result = report(path)
    assert result.stderr == f"cutrace: {path}: {CUT}\n"
    assert [process["rank"] for process in json.loads(result.stdout)["processes"]] == [0]


def test_a_symbolic_link_in_a_tar_is_not_followed(tmp_path):
    write(tmp_path, {"real": trace(0)})
    shell("ln -s $PWD/real a.cutrace; tar cf x a.cutrace", tmp_path)
    assert refusal(tmp_path / "x").endswith("a.cutrace: the archive has only a link to it")


@pytest.mark.parametrize("kind", BAD_STREAMS)
def test_refused_within_256_mib(tmp_path, kind):
    make, reason = BAD_STREAMS[kind]
    result = report_within_limits(write(tmp_path, {"x": make()}) / "x")
    assert (result.returncode, result.stdout) == (2, "") and reason in result.stderr


@pytest.mark.parametrize("compress", COMPRESSORS.values(), ids=COMPRESSORS)
def test_tars_with_large_records_are_read_one_after_another(tmp_path, compress):
    """As `tar -b 8192` pads them."""
    tars = (tarred({f"{rank}.cutrace": trace(rank)}).ljust(4 * MIB, b"\0") for rank in range(5))
    path = write(tmp_path, {"x": b"".join(map(compress, tars))}) / "x"
    assert held(report(path)) == expected(5)


def test_a_zstd_may_start_with_a_frame_to_skip(tmp_path):
    """As pzstd writes it."""
    data = zstandard.compress(trace(0))
    path = write(tmp_path, {"x": struct.pack("<3I", 0x184D2A50, 4, len(data)) + data}) / "x"
    assert held(report(path)) == expected(1)


def test_a_missing_stack_is_not_sought_at_length_in_each_epoch(tmp_path):
    """The tail names the highest id, which none of 100,000 empty checkpoints defines."""
    ring = b"".join(forge.chunk(n, b"", CHECKPOINT) for n in range(1, 100_001))
    batch = forge.batch([forge.event(forge.ALLOC, address=GIB, size=MIB, stack=MIB - 1)])
    piece = struct.pack("<QII", 0, 1, len(batch)) + batch
    piece = struct.pack("<Q", forge.hash_of(piece, forge.SALT)) + piece
    data = bytearray(forge.header(rank=0, ring_size=len(ring)) + ring)
    index = struct.pack("<5Q", len(data), len(piece), 1, 0, 0)
    data[INDEX : INDEX + 48] = index + struct.pack("<Q", forge.hash_of(index, forge.SALT))
    result = report_within_limits(write(tmp_path, {"x": data + piece}) / "x")
    assert (result.returncode, result.stderr) == (0, "") and "1.00 MiB" in result.stdout


def test_the_headers_of_the_most_files_are_within_the_limits(tmp_path):
    entry = tarfile.TarInfo("a")
    entry.mtime = 0.5  # for which it gets a POSIX header of three blocks
    assert len(entry.tobuf()) == 1536
    data = zstandard.compress(entry.tobuf() * 999) * 100
    data += zstandard.compress(tarred({"a.cutrace": trace(0)}))
    assert held(report(write(tmp_path, {"x": data}) / "x")) == expected(1)


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can make another user's files")
def test_a_folder_shared_with_other_users(tmp_path):
    write(tmp_path, {"x/theirs.cutrace": trace(1), "x/private/a.cutrace": trace(2)})
    shell("chown 12345 x/*; chmod go= x/*", tmp_path)
    command = "setpriv --bounding-set=-dac_override,-dac_read_search $C report --json x"
    reason = "no permission to read what other users have here: private, theirs.cutrace"
    assert shell(command, tmp_path, status=2).stderr == f"cutrace: x: {reason}\n"
    for name in "x/node0/ours.cutrace", "x/ours.cutrace":
        assert held(shell(command, write(tmp_path, {name: trace(0)}))) == expected(1)
    (tmp_path / "x/ours.cutrace").chmod(0)
    assert shell(command, tmp_path, status=2).stderr.endswith("ours.cutrace: Permission denied\n")


@pytest.mark.parametrize(
    "arguments",
    [
        "bundle f -o f/a.cutrace.gz",
        "bundle - -o f/a.cutrace.gz < f/a.cutrace.gz",
        "export --format csv f/a.oom.txt -o f/a.oom.txt",
        "export --format csv f/a.oom.txt -o f/a.cutrace.gz",
        "bundle g -o g/b.tar",
        "report f --html g/b.tar",
    ],
)
def test_no_output_replaces_an_input(tmp_path, arguments):
    files = {"f/a.cutrace.gz": gzip.compress(trace(0)), "f/a.oom.txt": b"text"}
    files["g/b.tar"] = tarred({"a.cutrace": trace(0)})
    said = shell(f"$C {arguments}", write(tmp_path, files), status=2).stderr
    assert "it is an input of this command" in said or "--html takes the file to write" in said
    assert {name: (tmp_path / name).read_bytes() for name in files} == files


def test_other_programs_open_a_bundle(tmp_path):
    path, _ = bundle(write(tmp_path, {"a.cutrace": trace(0)}) / "a.cutrace")
    shell(f"unzip -q {path} -d out", tmp_path)
    assert all((tmp_path / "out" / n).read_bytes() == data for n, data in files_in(path).items())
    # What macOS and Windows need too: deflate, no zip64, and nothing after the end record.
    with zipfile.ZipFile(path) as archive:
        assert {(i.compress_type, i.extract_version) for i in archive.infolist()} == {(8, 20)}
    assert path.read_bytes()[-22:].startswith(b"PK\5\6")
