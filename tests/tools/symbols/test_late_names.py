"""A trace that lacks its native frames' names gets them from the binaries. Each is written by hand,
with the addresses that nm gives, since no kill can be timed to fall before the recorder's names.
"""

import json
import shutil
import subprocess
import zipfile

import pytest
from support import format_writer as forge
from support.elf import build_id
from support.harness import MIB, cutrace

SOURCE = """\
namespace at { namespace _ops { struct add_Tensor { static int call(int); }; } }
int at::_ops::add_Tensor::call(int x) { return x; }
namespace c10 { int allocate(int x) { return x; } }
extern "C" int plain_take(int x) { return x; }
namespace app { static int private_step(int x) { return x; } }
int main() { return app::private_step(0); }
"""
STACKS = [
    ["c10::allocate", "at::_ops::add_Tensor::call", "app::private_step", "main"],
    ["plain_take", "main"],
]


def compile_to(program, source=SOURCE):
    command = ["c++", "-xc++", "-Wl,--build-id", "-o", program, "-"]
    subprocess.run(command, input=source, text=True, check=True)
    return program


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    return compile_to(tmp_path_factory.mktemp("built") / "program")


@pytest.fixture
def program(tmp_path, built):
    return shutil.copy(built, tmp_path / "program")


def write(program, is_named=False):
    listing = subprocess.check_output(["nm", "-C", "--defined-only", program], text=True)
    symbols = (line.split(maxsplit=2) for line in listing.splitlines())
    addresses = {name.split("(")[0]: int(address, 16) + 1 for address, _, name in symbols}
    events = [forge.note(f"build-id:{program}", build_id(program))]
    for number, names in enumerate(STACKS, 1):
        *frames, stack = forge.stack(number, *((str(program), n * is_named) for n in names))
        events += [
            frame._replace(size=addresses[n]) for frame, n in zip(frames, names, strict=True)
        ]
        block = {"address": number << 30, "size": MIB // number, "stack": number}
        events += [stack, forge.event(forge.ALLOC, **block)]
    path = program.with_name(f"{is_named}.cutrace")
    path.write_bytes(forge.trace(events))
    return path


def names(path, **variables):
    (process,) = json.loads(cutrace("report", path, "--json", **variables).stdout)["processes"]
    sites = process["devices"][0]["live_sites"]
    return [[frame["function"] for frame in site["stack"]] for site in sites]


def test_every_output_is_as_if_the_recorder_had_named_them(program):
    late, named = write(program), write(program, is_named=True)
    assert names(late) == STACKS
    for command in (["report"], ["report", "--json"], ["timeline", "--csv"]):
        assert cutrace(*command, late).stdout == cutrace(*command, named).stdout
    assert "aten::add" in cutrace("report", late).stdout
    assert "plain_take" in cutrace("top", late, "--once").stdout


def test_only_the_recorded_build_gives_names(program, built):
    path = write(program)
    compile_to(program, SOURCE.replace("private_step", "another_step") + "int more;")
    assert names(path) == [[None] * len(stack) for stack in STACKS]
    assert names(path, CUTRACE_DEBUG_PATH=str(built.parent)) == STACKS


def test_a_bundle_carries_them(program, tmp_path):
    cutrace("bundle", write(program), "-o", tmp_path / "bundle.zip")
    program.unlink()
    assert names(tmp_path / "bundle.zip") == STACKS


@pytest.mark.parametrize("is_stripped", [False, True])
def test_hashing_hides_them(program, built, tmp_path, is_stripped):
    path, bundle = write(program), tmp_path / "bundle.zip"
    if is_stripped:
        subprocess.run(["strip", program], check=True)
    cutrace("bundle", path, "--hash-names", "-o", bundle, CUTRACE_DEBUG_PATH=str(built.parent))
    assert "private_step" not in str(names(bundle))
    assert b"private_step" not in zipfile.ZipFile(bundle).read("report.txt")
