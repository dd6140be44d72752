"""Native frames get files and lines, from the right build only. The oracle is __LINE__."""

import json
import os
import re
import shutil
import socket
import subprocess

import pytest
from support.elf import build_id
from support.harness import BUILD, PROGRAMS, ROOT, cutrace

SOURCE = ROOT / "tests/programs/c/known_lines.c"
INLINED = 3072


def compile_to(program, *flags, compiler="cc", source=SOURCE):
    if not shutil.which(compiler):
        pytest.skip(f"{compiler} is not installed")
    command = [compiler, "-Wl,--build-id", *flags, f"-I{ROOT}/tests/sim", "-o", program, source]
    libraries = [BUILD / "sim/libcudart.so.13", BUILD / "sim/libcuda.so.1"]
    subprocess.run([*command, *libraries], check=True, cwd=program.parent)
    return program


def record(job, program):
    """What the program says of each block, by its size."""
    told = (line.split() for line in job.run(program).stdout.splitlines())
    return {int(size): (function, file, int(line)) for size, function, file, line in told}


def frames(job, **variables):
    report = cutrace("report", job.out, "--json", **variables).stdout
    (process,) = json.loads(report)["processes"]
    return {site["bytes"]: site["user_frame"] for site in process["devices"][0]["live_sites"]}


def shown(job, **variables):
    return {
        size: frame["source"]
        and (
            frame["source"]["inlined_function"] or frame["function"],
            frame["source"]["file"],
            frame["source"]["line"],
        )
        for size, frame in frames(job, **variables).items()
    }


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    return compile_to(tmp_path_factory.mktemp("built") / "program", "-O2", "-g")


@pytest.fixture
def program(job, built):
    return shutil.copy(built, job.folder / "program")


@pytest.mark.parametrize(
    "compiler, flags",
    [
        ("cc", "-O0 -g"),
        ("cc", "-O2 -g"),
        ("cc", "-O2 -gdwarf-4 -gz -no-pie"),
        ("clang-14", "-O2 -g"),
    ],
)
def test_each_block_has_the_line_that_took_it(job, compiler, flags):
    told = record(job, compile_to(job.folder / "program", *flags.split(), compiler=compiler))
    assert len(told) == 4 and shown(job) == told


def test_the_text_report_leads_with_the_line(job):
    told = record(job, PROGRAMS / "known_lines")
    text = job.text()
    for size, (function, _, line) in told.items():
        host = ", inlined in called" if size == INLINED else ""
        assert f"known_lines.c:{line} {function}{host} (known_lines+0x" in text
    for frame in frames(job).values():
        assert (frame["file"], frame["line"]) == (str(PROGRAMS / "known_lines"), None)
        assert os.path.samefile(frame["source"]["file"], SOURCE)


@pytest.mark.parametrize("change", ["rebuilt", "stripped", "cut", "gone", "fifo", "folder"])
def test_anything_but_the_recorded_build_gives_no_lines(job, program, change):
    told = record(job, program)
    if change == "rebuilt":
        moved = job.folder / "moved.c"
        moved.write_text("\n\n\n" + SOURCE.read_text())
        compile_to(program, "-O2", "-g", source=moved)
    elif change == "stripped":
        subprocess.run(["strip", program], check=True)
    elif change == "cut":
        os.truncate(program, 2000)
    else:
        program.unlink()
        {"gone": str, "fifo": os.mkfifo, "folder": os.mkdir}[change](program)
    assert shown(job) == dict.fromkeys(told)
    assert "main (program+0x" in job.text()


def test_a_binary_without_a_build_id_gives_no_lines(job):
    told = record(job, compile_to(job.folder / "program", "-g", "-Wl,--build-id=none"))
    assert shown(job) == dict.fromkeys(told)


@pytest.mark.parametrize("place", ["symbols", ".debug/symbols", "there/symbols", "there/{by_id}"])
def test_a_separate_debug_file_serves(job, program, place):
    told = record(job, program)
    digits = build_id(program)
    debug = job.folder / place.format(by_id=f".build-id/{digits[:2]}/{digits[2:]}.debug")
    debug.parent.mkdir(parents=True, exist_ok=True)
    subprocess.run(["objcopy", "--only-keep-debug", program, debug], check=True)
    subprocess.run(["objcopy", "-g", f"--add-gnu-debuglink={debug}", program], check=True)
    assert shown(job, CUTRACE_DEBUG_PATH=f"/nowhere::{job.folder}/there/") == told


def test_a_binary_that_moved_is_found_through_the_setting(job, program):
    told = record(job, program)
    (job.folder / "there").mkdir()
    program.rename(job.folder / "there/program")
    assert shown(job) == dict.fromkeys(told)
    assert shown(job, CUTRACE_DEBUG_PATH=str(job.folder / "there")) == told


def test_split_dwarf_gives_lines_without_opening_its_other_file(job):
    told = record(job, compile_to(job.folder / "program", "-O2", "-g", "-gsplit-dwarf"))
    (part,) = job.folder.glob("*.dwo")
    part.unlink()
    os.mkfifo(part)
    assert shown(job)[2048] == told[2048]


def test_a_link_to_shared_dwarf_is_checked_like_any_path(job, program):
    told = record(job, program)
    shared, link = job.folder / "shared", job.folder / "link"
    compile_to(shared, "-g")
    link.write_bytes(b"shared\0" + bytes.fromhex(build_id(shared)))
    subprocess.run(["objcopy", f"--add-section=.gnu_debugaltlink={link}", program], check=True)
    assert shown(job) == told
    shared.unlink()
    os.mkfifo(shared)
    assert shown(job) == dict.fromkeys(told)


def test_debuginfod_is_never_asked(job, program):
    told = record(job, program)
    subprocess.run(["strip", program], check=True)
    with socket.create_server(("127.0.0.1", 0)) as server:
        server.setblocking(False)
        address = f"http://127.0.0.1:{server.getsockname()[1]}"
        assert shown(job, DEBUGINFOD_URLS=address) == dict.fromkeys(told)
        with pytest.raises(BlockingIOError):
            server.accept()
    # Only libdwfl can load the client, which this machine may lack.
    imports = subprocess.run(["nm", "-D", BUILD / "cutrace"], capture_output=True, text=True).stdout
    assert "dwarf_begin_elf" in imports and "dwfl_" not in imports and "debuginfod" not in imports


def test_a_source_name_stays_text(job):
    source = shutil.copy(SOURCE, job.folder / "odd\x1b[2J.c")
    job.run(compile_to(job.folder / "program", "-g", source=source))
    assert "odd\\x1b[2J.c:" in job.text() and "\x1b" not in job.text()


MANY_CALLS = """\
#include "cuda_api.h"
static void *block;
#define TAKE(bytes) cudaMalloc(&block, bytes)
static inline __attribute__((always_inline)) int shared(void) { return TAKE(4096); }
static __attribute__((noinline)) int other(void) { return shared() + 1; }
int main(void)
{
    TAKE(1024); TAKE(1024); TAKE(1024);
    TAKE(512);
    return shared() + other() - 1;
}
"""


@pytest.mark.parametrize("level", ["-O0", "-O2"])
def test_the_calls_of_one_line_are_one_row(job, level):
    source = job.folder / "many.c"
    source.write_text(MANY_CALLS)
    job.run(compile_to(job.folder / "program", level, "-g", source=source))
    for text in (job.text(), cutrace("top", job.out, "--once").stdout):
        rows = re.findall(r"(\d x \S+ \S+) .* many\.c:(\d+) (\w+)( \()?", text)
        assert rows == [
            ("2 x 4.00 KiB", "4", "shared", ""),
            ("3 x 1.00 KiB", "8", "main", ""),
            ("1 x 512 B", "9", "main", " ("),
        ]
