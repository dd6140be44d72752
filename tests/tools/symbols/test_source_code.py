"""Local reports quote the lines of a Python file only if it is the one that ran, and bundles and
exports never do. The expected text comes from Python's own linecache."""

import base64
import json
import linecache
import os
import re
import shutil
import signal
import sys
import time
import zlib

import pytest
from support import format_writer as writer
from support.bundling import PAGE_DATA, bundle, every_byte, processes, unpacked
from support.format_reader import Trace
from support.format_totals import replay, source_digest
from support.harness import (
    ALLOCATE,
    LIBRARY,
    MIB,
    PROGRAMS,
    Job,
    cutrace,
    report_within_limits,
    without_code,
)

START = """\
import importlib, os, pathlib, shutil, signal, sys, time
import allocate
allocate.use_gpu(0)
"""
MODEL = """\
import allocate


def keep():
    return allocate.driver.cuMemAlloc_v2(allocate.ctypes.byref(address), 64 << 20)  # secret_words


address = allocate.ctypes.c_uint64()
"""
KEEP = 5
OTHER_MODEL = MODEL.replace("secret_words", "another_text")
FAILING = """\
import model
model.keep()
allocate.allocate(64)
allocate.allocate(1 << 20)  # secret_words
"""
QUOTED = re.compile(r"^ +(\d+) \| (.*)$", re.M)


def prepare(job, main, model=MODEL):
    """The script's own folder has a package of one module, and a library that allocates."""
    for name, text in {"main.py": START + main, "code/model.py": model}.items():
        (job.folder / name).parent.mkdir(exist_ok=True)
        (job.folder / name).write_bytes(text if isinstance(text, bytes) else text.encode())
    (job.folder / "site-packages").mkdir()
    shutil.copy(ALLOCATE, job.folder / "site-packages")
    return {"PYTHONPATH": f"{job.folder}/code:{job.folder}/site-packages"}


def run(job, main, model=MODEL, **options):
    return job.run(sys.executable, job.folder / "main.py", **prepare(job, main, model), **options)


def expected(path, line):
    linecache.clearcache()
    return linecache.getline(str(path), line).strip()


def frames_in(value):
    if isinstance(value, dict) and value.get("kind") == "python":
        yield value
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from frames_in(item)


def code_of(job, name):
    """All that the JSON gives for the frames in one file."""
    return {frame["code"] for frame in frames_in(job.process()) if frame["file"].endswith(name)}


def assert_only_the_model_is_unquoted(job):
    assert code_of(job, "model.py") == {None}
    assert None not in code_of(job, "main.py")
    assert "cuMemAlloc_v2(allocate" not in job.text()


def state_of(job):
    trace = Trace(job.traces()[0].read_bytes())
    return replay(trace, trace.checkpoints[-1] if trace.checkpoints else None)


@pytest.fixture(scope="module")
def failed(tmp_path_factory):
    job = Job(tmp_path_factory.mktemp("failed"))
    job.stderr = run(job, FAILING).stderr
    return job


def test_the_text_quotes_each_site_and_the_failed_call(failed):
    main, model = failed.folder / "main.py", failed.folder / "code/model.py"
    inner = next(n for n in range(99) if "driver.cuMemAlloc" in expected(ALLOCATE, n))
    stack, table = (
        failed.text().partition(title)[2].partition("\n\n")[0] for title in ("FAILED AT", "LIVE B")
    )
    assert QUOTED.findall(stack) == [
        (str(inner), expected(ALLOCATE, inner)),
        ("7", expected(main, 7)),
    ]
    lines = (model, KEEP), (main, 6), (ALLOCATE, inner)
    assert QUOTED.findall(table) == [(str(n), expected(path, n)) for path, n in lines]
    assert re.search(r"under main.py:6\n +6 \| ", table)


def test_the_json_has_the_code_of_every_frame_and_of_the_failure(failed):
    process = failed.process()
    frames = list(frames_in(process))
    assert len({frame["file"] for frame in frames}) == 3
    assert [f["code"] for f in frames] == [expected(f["file"], f["line"]) for f in frames]
    own, library = process["oom"]["source_lines"]
    assert own == {"place": "main.py:7", "code": expected(failed.folder / "main.py", 7)}
    assert library["code"] == process["oom"]["site_frame"]["code"]


def test_a_leak_has_its_line(job):
    run(
        job,
        "import model\nwhile not model.keep():\n    allocate.ctypes.CDLL(None)\n"
        "    allocate.free(allocate.allocate(1) or sys.exit())\n",
        CUSIM_CAPACITY="4G",
    )
    cause = job.process()["oom"]["causes"][0]
    code = expected(job.folder / "code/model.py", KEEP)
    assert cause["source_lines"][0] == {"place": f"model.py:{KEEP}", "code": code}


def test_the_page_has_the_code(failed, tmp_path):
    cutrace("report", failed.out, "--html", tmp_path / "page.html")
    packs = PAGE_DATA.findall((tmp_path / "page.html").read_bytes())
    data = b"".join(zlib.decompress(base64.b64decode(pack)) for pack in packs)
    assert json.dumps(expected(failed.folder / "main.py", 7)).encode() in data


def test_the_job_itself_writes_digests_and_no_code(failed):
    (saved,) = failed.out.glob("*.oom.txt")
    assert saved.read_text() in without_code(failed.text())
    assert "secret_words" not in failed.stderr + saved.read_text()
    assert b"secret_words" not in unpacked(failed.traces()[0].read_bytes())
    files = ["main.py", "code/model.py", "site-packages/allocate.py"]
    paths = [failed.folder / name for name in files]
    assert state_of(failed).digests() == {str(p): source_digest(p.read_bytes()) for p in paths}


def assert_has_no_source(job, data):
    digests = [digest.partition(":")[2] for digest in state_of(job).digests().values()]
    assert digests
    for secret in "secret_words", "cuMemAlloc_v2(", "source:/", *digests:
        assert secret.encode() not in data


@pytest.mark.parametrize("options", [[], ["--hash-names"], ["--no-redact"]])
def test_a_bundle_has_neither_code_nor_digests(failed, options):
    path, printed = bundle(failed.out, *options)
    reports = cutrace("report", path).stdout + json.dumps(processes(path))
    assert "FAILED AT" in reports
    assert_has_no_source(failed, every_byte(path) + (printed + reports).encode())


@pytest.mark.parametrize("kind", ["snapshot", "perfetto", "csv"])
def test_nor_has_an_export(failed, tmp_path, kind):
    cutrace("export", failed.out, "--format", kind, "-o", tmp_path / "export")
    assert_has_no_source(failed, (tmp_path / "export").read_bytes())


def test_only_the_contents_matter_after_the_run(job):
    run(job, FAILING)
    model = job.folder / "code/model.py"
    times = model.stat()
    model.write_text(OTHER_MODEL)
    os.utime(model, ns=(times.st_atime_ns, times.st_mtime_ns))
    assert_only_the_model_is_unquoted(job)
    model.unlink()
    assert_only_the_model_is_unquoted(job)
    model.write_text(MODEL)
    assert code_of(job, "model.py") == {expected(model, KEEP)}


CHANGES = {
    "edited": f"pathlib.Path('code/model.py').write_text({OTHER_MODEL!r})",
    "copied over with its time": "shutil.copy2('older/model.py', 'code/model.py')",
    "moved over": "os.replace('older/model.py', 'code/model.py')",
    "made a link": "os.remove('code/model.py'); os.symlink('../older/model.py', 'code/model.py')",
    "its folder swapped": "os.rename('code', 'gone'); os.rename('older', 'code')",
    "its folder made a link": "os.rename('code', 'gone'); os.symlink('older', 'code')",
}


def write_older(job):
    (job.folder / "older").mkdir()
    (job.folder / "older/model.py").write_text(OTHER_MODEL)
    os.utime(job.folder / "older/model.py", (1e9, 1e9))


@pytest.mark.parametrize("change", CHANGES)
def test_a_file_that_changed_between_its_import_and_its_first_frame(job, change):
    write_older(job)
    run(job, f"import model\ntime.sleep(0.02)\n{CHANGES[change]}\nmodel.keep()\n")
    assert "another_text" in (job.folder / "code/model.py").read_text()
    assert_only_the_model_is_unquoted(job)


def test_a_swapped_folder_that_is_then_written_in(job):
    write_older(job)
    for folder in "code", "older":
        (job.folder / folder).mkdir(exist_ok=True)
        (job.folder / folder / "early.py").write_text("import allocate\nallocate.allocate(1)\n")
    swap = f"{CHANGES['its folder swapped']}; os.mkdir('code/new')"
    main = f"import model, early\nallocate.wait('go')\n{swap}\nmodel.keep()\n"
    with job.start(sys.executable, job.folder / "main.py", **prepare(job, main)):
        try:
            wait_for_code(job, "early.py")
        finally:
            (job.folder / "go").touch()
    assert_only_the_model_is_unquoted(job)


def wait_for_code(job, name):
    deadline = time.monotonic() + 60
    while not any(
        frame["code"] and frame["file"].endswith(name)
        for frame in frames_in(
            json.loads(cutrace("report", "--json", job.out, status=None).stdout or "0")
        )
    ):
        assert time.monotonic() < deadline
        time.sleep(0.05)


def test_a_module_that_was_reloaded_and_then_put_back(job):
    """Both versions have their call on one line, so their frames are the same."""
    main = f"import model\nmodel.keep()\nallocate.wait('go')\n{CHANGES['edited']}\n"
    main += "importlib.reload(model).keep()\n"
    with job.start(sys.executable, "-B", job.folder / "main.py", **prepare(job, main)):
        try:
            wait_for_code(job, "model.py")
        finally:
            (job.folder / "go").touch()
    (job.folder / "code/model.py").write_text(MODEL)
    assert_only_the_model_is_unquoted(job)


def test_a_forked_child_has_what_its_parent_read(job):
    main = f"import model\ntime.sleep(0.02)\n{CHANGES['edited']}\ntime.sleep(0.05)\n"
    main += "if os.fork():\n    sys.exit(os.wait()[1])\nallocate.use_gpu(0)\nmodel.keep()\n"
    variables = prepare(job, "")
    (job.folder / "main.py").write_text(START.replace("allocate.use_gpu(0)\n", "") + main)
    job.run(sys.executable, job.folder / "main.py", **variables)
    assert_only_the_model_is_unquoted(job)


@pytest.mark.parametrize("fork", ["", "if os.fork():\n    sys.exit(os.wait()[1])\n"])
def test_a_recorder_that_is_loaded_late_counts_from_pythons_start(job, fork):
    variables = prepare(job, "")
    (job.folder / "code/model.py").write_text(
        MODEL.replace("import allocate", "", 1).replace(
            "address = allocate.ctypes", "import ctypes\naddress = ctypes"
        )
    )
    main = f"import ctypes, os, pathlib, sys, time, model\ntime.sleep(0.02)\n{CHANGES['edited']}\n"
    main += f"time.sleep(0.05)\n{fork}ctypes.CDLL({str(LIBRARY)!r}, ctypes.RTLD_GLOBAL)\n"
    main += "import allocate\nallocate.driver = ctypes.CDLL(None)\n"
    main += "ctypes.CDLL('libcuda.so.1', ctypes.RTLD_GLOBAL)\n"
    main += "allocate.use_gpu(0)\nmodel.allocate = allocate\nmodel.keep()\n"
    (job.folder / "main.py").write_text(main)
    time.sleep(0.03)  # the kernel gives a process's start in hundredths of a second
    job.run(sys.executable, job.folder / "main.py", traced=False, **variables)
    assert_only_the_model_is_unquoted(job)


def test_a_containers_overlay_copies_folders_up_and_that_is_no_change(job, in_namespaces):
    for name in "upper", "work", "root", "lower/app/code":
        (job.folder / name).mkdir(parents=True)
    variables = prepare(job, FAILING)
    variables["PYTHONPATH"] = variables["PYTHONPATH"].replace("/code:", "/root/app/code:")
    model = (job.folder / "code/model.py").rename(job.folder / "lower/app/code/model.py")
    mount = "mount -t overlay overlay -o lowerdir=lower,upperdir=upper,workdir=work root || exit 77"
    command = f"{mount}; LD_PRELOAD={LIBRARY} {sys.executable} $PWD/main.py"
    shell = *in_namespaces("--mount"), "sh", "-c", command
    run = job.run(*shell, traced=False, status=None, PYTHONDONTWRITEBYTECODE=None, **variables)
    if run.returncode == 77:
        pytest.skip("this user may not mount an overlay")
    assert (job.folder / "upper/app/code/__pycache__").is_dir()
    digest = state_of(job).digests()[str(job.folder / "root/app/code/model.py")]
    assert digest == source_digest(model.read_bytes())


def test_a_shell_that_fetches_the_code_and_then_becomes_python(job):
    write_older(job)
    script = f"sleep 0.05; cp older/model.py code; exec {sys.executable} $PWD/main.py"
    job.run("sh", "-c", script, **prepare(job, FAILING))
    assert code_of(job, "model.py") == {expected(job.folder / "older/model.py", KEEP)}


def test_links_that_have_stayed_and_a_job_that_moves(job):
    variables = prepare(job, "import model\nos.chdir('/')\nmodel.keep()\n")
    (job.folder / "code").rename(job.folder / "release")
    (job.folder / "current").symlink_to(job.folder / "release")
    (job.folder / "code").symlink_to("site-packages/../current")
    job.run(sys.executable, job.folder / "main.py", **variables)
    assert code_of(job, "model.py") == {expected(job.folder / "release/model.py", KEEP)}


def test_a_relative_path_could_be_any_file(job):
    write_older(job)
    load = "import runpy\nos.chdir('code')\nkeep = runpy.run_path('model.py')['keep']\n"
    run(job, load + "os.chdir('../older')\nkeep()\n")
    for folder in "code", "older":
        text = cutrace("report", job.out, cwd=job.folder / folder).stdout
        assert "model.py:5" in text and not QUOTED.search(text)


def test_digests_outlast_the_ring_and_a_kill(job):
    churn = "import random\nwhile not os.path.exists('go'):\n"
    churn += "    allocate.driver.cuMemAlloc_v2(allocate.ctypes.byref(model.address), "
    churn += "random.randrange(1, 1 << 24))\n    allocate.free(model.address)\n"
    variables = prepare(job, "import model\nmodel.keep()\n" + churn)
    with job.start(sys.executable, job.folder / "main.py", CUTRACE_SIZE="1M", **variables) as child:
        try:
            wait_for_code(job, "model.py")
            deadline = time.monotonic() + 120
            while (
                not (chunks := Trace(job.traces()[0].read_bytes()).chunks)
                or chunks[0].sequence == 1
            ):
                assert time.monotonic() < deadline
                time.sleep(0.2)
        finally:
            child.send_signal(signal.SIGKILL)
    assert code_of(job, "model.py") == {expected(job.folder / "code/model.py", KEEP)}


def test_the_digests_are_bounded(job):
    variables = prepare(job, "for i in range(1100):\n    importlib.import_module(f'part{i}')\n")
    for i in range(1100):
        (job.folder / f"code/part{i}.py").write_text("import allocate\nallocate.allocate(1)\n")
    job.run(sys.executable, "-B", job.folder / "main.py", **variables)
    digests = state_of(job).digests()
    assert str(job.folder / "main.py") in digests and len(digests) <= 1024


def test_a_hung_filesystem_costs_only_the_lines(job):
    preload = f"{LIBRARY}:{PROGRAMS / 'hanging_sources.so'}"
    main = "allocate.allocate(1)\nallocate.wait('hung')\n" + FAILING
    assert "full report in" in run(job, main, LD_PRELOAD=preload, timeout=60).stderr
    process = job.process()
    assert (process["ended"], process["loss"]) == ("exit", "none")
    assert "ffi_call" in json.dumps(process["oom"]["stack"])  # names come from another thread
    assert {frame["code"] for frame in frames_in(process)} == {None}


CALL = "allocate.driver.cuMemAlloc_v2(allocate.ctypes.byref(allocate.ctypes.c_uint64()), 4096)"
SPELLINGS = {
    "CRLF": f"import allocate\r\n\r\nif True:\r\n\t{CALL} \r\nend = 1\r\n".encode(),
    "CR": f"import allocate\r\rif True:\r  {CALL}\rend = 1".encode(),
    "BOM": f"\ufeffimport allocate; {CALL}".encode(),
    "no line ends": f"import allocate\n\f\n# \v \x1c \x85 \u2028 \f\n\f{CALL}  # 層 é\n".encode(),
    "Latin-1 above": f"# coding: latin-1\n# \xe9\x85\nimport allocate\n{CALL}\n".encode("latin-1"),
}


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_lines_are_counted_as_python_counts_them(job, spelling):
    run(job, "import model\n", SPELLINGS[spelling])
    frame = next(f for f in frames_in(job.process()) if f["file"].endswith("model.py"))
    assert CALL in frame["code"] and frame["code"] == expected(frame["file"], frame["line"])


def report_of_line(tmp_path, path, digest, line=1, **identity):
    """A trace from elsewhere, with one block at a line of `path`."""
    events = [
        writer.note(f"source:{path}", digest),
        *writer.stack(1, (str(path), "work", line)),
        writer.event(writer.ALLOC, stack=1, address=4096, size=MIB),
    ]
    (tmp_path / "a.cutrace").write_bytes(writer.trace(events, **identity))
    result = report_within_limits(tmp_path / "a.cutrace")
    assert result.returncode == 0 and "work" in result.stdout, result.stderr
    return [code for _, code in QUOTED.findall(result.stdout)]


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        (b"x = '\x1b[2J\x07 %s {a} <b>'", r"x = '\x1b[2J\x07 %s {a} <b>'"),
        (b"x =\t'\xe9\xff'", r"x = '\xe9\xff'"),
        ("x = '\u202e'".encode(), r"x = '\xe2\x80\xae'"),
        ("é".encode() * 120, "é" * 120),
        ("é".encode() * 121, "é" * 120 + "..."),
        (b"\x80" * 100000, r"\x80" * 483 + "..."),
    ],
    ids=["controls", "not UTF-8", "reordering", "longest", "too long", "no characters"],
)
def test_code_stays_text_and_is_cut(tmp_path, text, shown):
    (tmp_path / "a.py").write_bytes(text)
    assert report_of_line(tmp_path, tmp_path / "a.py", source_digest(text)) == [shown]


def test_a_strangers_trace_gets_nothing_that_it_did_not_know(tmp_path):
    text, path = b"password = 1\n", tmp_path / "a.py"
    digest = source_digest(text)
    path.write_bytes(text)
    assert report_of_line(tmp_path, path, digest) == ["password = 1"]
    for wrong in "", "0", "x", f"{len(text)}:", "-1:0", source_digest(b"password = 2\n"):
        assert report_of_line(tmp_path, path, wrong) == []
    for line in 0, 2, 2**32 + 1:
        assert report_of_line(tmp_path, path, digest, line) == []
    assert report_of_line(tmp_path, path, digest, last=bytes([0, 0, 0, 1])) == []  # a bundle's

    (tmp_path / "a.key").write_bytes(text)
    os.mkfifo(tmp_path / "pipe.py")
    (tmp_path / "folder.py").mkdir()
    (tmp_path / "zeros.py").symlink_to("/dev/zero")
    for name in "a.key", "pipe.py", "folder.py", "zeros.py", "absent.py":
        assert report_of_line(tmp_path, tmp_path / name, digest) == []
    path.write_bytes(large := text + b"\n" * 4 * MIB)
    assert report_of_line(tmp_path, path, source_digest(large)) == []
