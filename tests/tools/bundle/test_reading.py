"""Bundles as they arrive: unzipped, zipped again, damaged, or made to exhaust their reader."""

import io
import json
import sys
import zipfile

import pytest
from support import format_writer as forge
from support.bad_zips import BAD_ZIPS, by_hand, deflated, zipped
from support.bundling import bundle, files_in, processes
from support.harness import ALLOCATE, GIB, MIB, Job, cutrace, report_within_limits

APPLE_DOUBLE = b"\0\5\x16\7\0\2\0\0Mac OS X        "


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    job = Job(tmp_path_factory.mktemp("original"))
    for rank in range(2):
        steps = f"hold={rank + 1}", "churn=500", "1:hold=1000000"
        job.run(sys.executable, ALLOCATE, *steps, RANK=rank, WORLD_SIZE=2, CUTRACE_JOB="job")
    path, _ = bundle(job.out)
    assert [process["devices"][0]["live_bytes"] for process in processes(path)] == [MIB, 2 * MIB]
    return path


class Pipe(io.BytesIO):
    def seek(self, *_):
        raise OSError


def streamed(files):
    """With sizes after each file, as macOS writes them, and in their 64-bit form."""
    out = Pipe()
    with zipfile.ZipFile(out, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.comment = b"a comment"
        for name, data in files.items():
            with archive.open(name, "w", force_zip64=True) as entry:
                entry.write(data)
    return out.getvalue()


def from_macos(files):
    top = {f"bundle 2/{name}": data for name, data in files.items()}
    forks = {"__MACOSX/" + "/._".join(name.rsplit("/", 1)): APPLE_DOUBLE for name in top}
    return {"bundle 2/": b"", "bundle 2/.DS_Store": b"Bud1", **top, **forks}


def from_windows(files):
    top = {f"Büro\\bundle\\{name}".replace("/", "\\"): data for name, data in files.items()}
    return top | {"Büro\\bundle\\traces\\._x.cutrace": APPLE_DOUBLE, "desktop.ini": b""}


FORMS = {
    "stored": lambda files: zipped(files, zipfile.ZIP_STORED),
    "backwards": lambda files: zipped(dict(reversed(files.items()))),
    "macOS": lambda files: streamed(from_macos(files)),
    "Windows": lambda files: zipped(from_windows(files)),
    "zip in zip": lambda files: zipped(from_macos({"bundle.zip": zipped(files)})),
}


def assert_opens_like(path, original):
    for command in ["report"], ["report", "--json"], ["timeline", "--csv"]:
        result = cutrace(*command, path)
        assert (result.stdout, result.stderr) == (cutrace(*command, original).stdout, "")


@pytest.mark.parametrize("form", FORMS)
def test_zipped_again(tmp_path, original, form):
    path = tmp_path / "download"
    path.write_bytes(FORMS[form](files_in(original)))
    assert_opens_like(path, original)


@pytest.mark.parametrize("arrange", [dict, from_macos, from_windows])
def test_unzipped(tmp_path, original, arrange):
    zipfile.ZipFile(io.BytesIO(zipped(arrange(files_in(original))))).extractall(tmp_path)
    assert_opens_like(tmp_path, original)


def test_one_trace_of_a_zip_by_its_path(original):
    (name,) = (name for name in files_in(original) if "rank1" in name)
    assert processes(original / name) == processes(original, "--rank", 1)


def test_names_in_a_zip_are_only_labels(tmp_path, original):
    first, second = (data for name, data in files_in(original).items() if "traces/" in name)
    names = {"../up.cutrace": first, f"{tmp_path}/abs.cutrace": second, "\033[2J.cutrace": b"text"}
    path = tmp_path / "in/x.zip"
    path.parent.mkdir()
    path.write_bytes(zipped(names))
    result = cutrace("report", path, cwd=path.parent)
    assert result.stdout == cutrace("report", original).stdout
    assert result.stderr == f"cutrace: {path}/\\x1b[2J.cutrace: not a cutrace trace\n"
    assert sorted(tmp_path.rglob("*")) == [path.parent, path]


def test_a_damaged_trace_yields_its_intact_part(tmp_path, original):
    files = files_in(original)
    name = next(name for name in files if "rank1" in name)
    whole = zipped(files, zipfile.ZIP_STORED)
    last = whole.index(files[name]) + len(files[name]) - 1
    path = tmp_path / "x.zip"
    for data in (
        whole[: last - 8] + bytes(8) + whole[last:],
        zipped(files | {name: files[name][:-9]}),
    ):
        path.write_bytes(data)
        assert processes(path) == processes(original)  # the last checkpoint only repeats the rest
    path.write_bytes(zipped(files | {name: files[name][:4200]}))
    result = cutrace("report", "--json", path)
    assert [process["exact"] for process in json.loads(result.stdout)["processes"]] == [True, False]
    assert f"{path}/{name}: the trace is cut short" in result.stderr


def test_a_killed_trace_with_the_largest_ring(tmp_path):
    """Its blank part deflates a thousandfold, and must take neither memory nor disk."""
    blank = GIB // 4
    path = tmp_path / "x.zip"
    start = forge.trace([forge.event(forge.ALLOC, address=MIB, size=MIB)], ring_size=16 * GIB - MIB)
    path.write_bytes(by_hand(deflated(start, bytes(MIB), blank // MIB), len(start) + blank))
    result = report_within_limits(path)
    assert (result.returncode, result.stderr) == (0, "") and "1.00 MiB" in result.stdout


@pytest.mark.parametrize("kind", BAD_ZIPS)
def test_refused_within_256_mib(tmp_path, kind):
    make, reason = BAD_ZIPS[kind]
    path = tmp_path / "input"
    path.write_bytes(make())
    result = report_within_limits(path)
    path.unlink()
    assert (result.returncode, result.stdout) == (2, "")
    assert result.stderr.startswith(f"cutrace: {path}") and reason in result.stderr


def test_a_ring_of_false_chunk_marks_is_read_once(tmp_path):
    path = tmp_path / "x.cutrace"
    path.write_bytes(forge.header() + b"CTck" * MIB)
    assert "cut short" in report_within_limits(path).stderr
