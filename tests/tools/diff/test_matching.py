"""`cutrace diff` pairs the same function across edits, moves and rebuilds, and nothing else."""

import itertools
import os
import random
import shutil
import subprocess
import sys

import pytest
from support.diff_output import changes, diff_json, diff_text, mebibytes, only_device, write_tree
from support.harness import ALLOCATE, BUILD, MIB, PROGRAMS, ROOT, Job, cutrace, sample
from support.interpreters import builds

# Each function calls the driver itself, so that it is the innermost of the user's.
HEADER = """\
from allocate import MIB, ctypes, driver, use_gpu
def room(size):
    return ctypes.byref(ctypes.c_uint64()), ctypes.c_size_t(size * MIB)
take = driver.cuMemAlloc_v2
"""


def module(blank_lines=0, **sizes):
    functions = (f"def {name}():\n    take(*room({size}))\n" for name, size in sizes.items())
    return HEADER + "\n" * blank_lines + "".join(functions)


def script(*statements, **sizes):
    return module(**sizes) + "use_gpu(0)\n" + "\n".join(statements) + "\n"


@pytest.fixture
def record(tmp_path):
    """Writes `files` into a folder, runs Python there, and returns the folder of its trace."""
    numbers = iter(range(1000))

    def run(folder, files, *command, python=sys.executable, path=(), **variables):
        job = Job(tmp_path / folder)
        out = tmp_path / f"out{next(numbers)}"
        write_tree(job.folder, files)
        search = os.pathsep.join(map(str, [ALLOCATE.parent, *(job.folder / p for p in path)]))
        command = command or ["train.py"]
        job.run(python, "-S", "-B", *command, PYTHONPATH=search, CUTRACE_DIR=out, **variables)
        return out

    return run


def functions(before, after):
    return mebibytes(only_device(diff_json(before, after))["sites"])


def test_moved_lines_in_another_checkout(record):
    main = script("import net.model as m", "m.build(); m.cache(); load()", load=1)
    before = record("old", {"train.py": main, "net/model.py": module(build=40, cache=8)})
    edited = {"train.py": "\n\n" + main, "net/model.py": module(7, cache=24, build=40)}
    after = record("elsewhere/new", edited)

    assert functions(before, after) == [
        ("model.py build", 40, 40),
        ("model.py cache", 8, 24),
        ("train.py load", 1, 1),
    ]
    text = diff_text(before, after)
    assert "+16.00 MiB 49.00 MiB 65.00 MiB peak allocated (+16777216 bytes)" in text
    assert "+16.00 MiB 8.00 MiB 24.00 MiB model.py cache" in text
    assert "0 41.00 MiB 41.00 MiB 2 functions with no change" in text
    assert "elsewhere/new/net/model.py:13 cache" in text


@pytest.mark.parametrize("checkout", ["old", "new"])
def test_two_files_of_one_name_stay_apart(record, checkout):
    main = script("import enc.model, dec.model", "enc.model.build(); dec.model.build()")

    def tree(encoder, decoder):
        models = {"enc/model.py": module(build=encoder), "dec/model.py": module(build=decoder)}
        return {"train.py": main, **models}

    assert functions(record("old", tree(10, 30)), record(checkout, tree(30, 10))) == [
        ("dec/model.py build", 30, 10),
        ("enc/model.py build", 10, 30),
    ]


@pytest.mark.parametrize(("checkout", "file"), [("old", "model"), ("new", "layers.attention")])
def test_a_file_does_not_pair_with_its_namesake_from_another_folder(record, checkout, file):
    path = file.replace(".", "/") + ".py"

    def tree(package):
        main = script(f"import {package}.{file} as m", "m.build()")
        return {"train.py": main, f"{package}/{path}": module(build=10)}

    assert functions(record("old", tree("enc")), record(checkout, tree("dec"))) == [
        (f"dec/{path} build", 0, 10),
        (f"enc/{path} build", 10, 0),
    ]


GENERATED = """
import os
for number in range({count}):
    path = os.path.abspath(f{path!r})
    exec(compile(f"take(*room({{2 + number % 3 * 2}}))", path, "exec"))
"""


def generated(record, folder, count, path):
    main = script(GENERATED.format(count=count, path=path))
    return record(folder, {"train.py": main}, CUSIM_CAPACITY="1024G")


@pytest.mark.parametrize(
    ("count", "path"), [(20_000, "made/part{number}.py"), (64, "made/{number}/part.py")]
)
def test_many_files_pair_in_another_checkout(record, count, path):
    rows = functions(*(generated(record, folder, count, path) for folder in "ab"))
    assert sorted(row[1:] for row in rows) == sorted((2 + n % 3 * 2,) * 2 for n in range(count))


def test_thousands_of_namesakes_pair_only_by_their_paths(record):
    here, again, moved = (generated(record, at, 5000, "made/{number}/part.py") for at in "aab")
    sizes = [2 + number % 3 * 2 for number in range(5000)]
    assert sorted(row[1:] for row in functions(here, again)) == sorted((s, s) for s in sizes)
    apart = [(size, 0) for size in sizes] + [(0, size) for size in sizes]
    rows = functions(here, moved)
    assert sorted(row[1:] for row in rows) == sorted(apart)
    assert len({name for name, _, _ in rows}) == len(apart)


def test_a_renamed_script_and_a_path_with_dots(record):
    def tree(name, folder):
        main = script(f"import sys; sys.path.append({folder})", "import util", "util.f(); g()", g=2)
        return {f"bin/{name}": main, "lib/util.py": module(f=5)}

    before = record("a", tree("v1.py", "sys.path[0] + '/../lib'"), "./bin/v1.py")
    after = record("b", tree("v2.py", "sys.path[0][:-3] + 'lib'"), "bin/v2.py")
    assert functions(before, after) == [("util.py f", 5, 5), ("v2.py g", 2, 2)]
    assert changes(diff_json(before, after)) == {"script": ("v1.py", "v2.py")}


def test_a_module_run_with_m(record):
    tree = {"run.py": script("import util", "util.f(); g()", g=2), "util.py": module(f=5)}
    before, after = (record(folder, tree, "-m", "run") for folder in "ab")
    assert functions(before, after) == [("run.py g", 2, 2), ("util.py f", 5, 5)]


def test_a_file_follows_a_move_that_a_later_file_shows(record):
    tree = {"conftest.py": module(f=5), "tests/case.py": module(g=2)}
    program = "import allocate, conftest, tests.case as t; allocate.use_gpu(0); conftest.f(); t.g()"
    program += "; allocate.allocate(1)"
    before, after = (record(folder, tree, "-c", program, path=["."]) for folder in "ab")
    assert [row[1:] for row in functions(before, after)] == [(1, 1), (2, 2), (5, 5)]


def test_the_calls_in_one_function_sum_to_it(record):
    def run(folder, sizes):
        tree = {
            "site-packages/lib.py": module(**sizes),
            "train.py": script("import lib", *(f"lib.{name}()" for name in sizes)),
        }
        return record(folder, tree, path=["site-packages"])

    before = run("a", {f"f{number}": 20 for number in range(8)})
    after = run("b", {f"f{n}": size for n, size in enumerate([1, 19, 20, 21, 22, 23, 24, 60])})
    table = diff_text(before, after).split("allocated in\n")[1].split("\n\n")[0].splitlines()
    assert [float(row.split()[0]) for row in table] == [30, 40, 4, 3, 2, -19, 0]
    assert "-> lib.f0" in table[5] and table[6].endswith("3 more")


CLASSES = """
class Encoder:
    def forward(self):
        return [take(*room(3)) for _ in range(2)]
class Decoder:
    def forward(self):
        take(*room(4))
Encoder().forward(); Decoder().forward()
"""


def test_methods_of_one_name_stay_apart(record):
    out = record("a", {"train.py": script(CLASSES)}, python=builds("3.12")[0])
    assert functions(out, out) == [
        ("train.py Decoder.forward", 4, 4),
        ("train.py Encoder.forward", 6, 6),
    ]


@pytest.mark.parametrize("old", ["3.8", "3.10"])
def test_across_pythons_with_and_without_class_names_and_comprehension_frames(record, old):
    tree = {"train.py": script(CLASSES, "import util; util.f()"), "util.py": module(f=5)}
    before = record("a", tree, python=builds(old)[0])
    after = record("b", tree, python=builds("3.12")[0])
    document = diff_json(before, after)
    sites = only_device(document)["sites"]
    assert mebibytes(sites) == [("train.py forward", 10, 10), ("util.py f", 5, 5)]
    assert {part["growth_bytes"] for site in sites for part in site["parts"]} == {0}
    assert [version.rsplit(".", 1)[0] for version in changes(document)["Python"]] == [old, "3.12"]


def install(folder, versions):
    """The recorder lists the packages beside an extension that is loaded."""
    for name in versions:
        (folder / f"{name}.dist-info").mkdir(parents=True)
    shutil.copy(PROGRAMS / "taker.so", folder / "extension.so")
    return f"ctypes.CDLL({str(folder / 'extension.so')!r})"


def test_another_virtualenv_with_other_versions_and_settings(record, tmp_path):
    def run(name, packages, versions, size, **variables):
        load = install(tmp_path / name / packages, versions)
        calls = "import my_lib.api, other.core\nmy_lib.api.save(); other.core.copy()"
        tree = {
            "train.py": script().replace("use_gpu(0)", f"{load}\nuse_gpu(0)\n{calls}"),
            f"{packages}/my_lib/api.py": "from . import core\ndef save():\n    core.copy()\n",
            f"{packages}/my_lib/core.py": module(size, copy=size),
            f"{packages}/other/core.py": module(copy=2),
        }
        return record(name, tree, path=[packages], **variables)

    before = run("a", "venv/lib/python3.9/site-packages", ["My_Lib-1.0", "other-3", "gone-1"], 8)
    settings = {"NCCL_BUFFSIZE": 1024, "CUSIM_CAPACITY": "40G", "CUSIM_DRIVER_VERSION": 12080}
    after = run("b", "usr/dist-packages", ["my_lib-2.0", "other-3", "new-5"], 20, **settings)

    document = diff_json(before, after)
    (site,) = only_device(document)["sites"]
    assert [(before, after) for _, before, after in mebibytes(site["parts"])] == [(8, 20), (2, 2)]
    assert site["parts"][0]["name"].startswith("my_lib.api.save -> my_lib/core.py copy")
    assert [part["changed_packages"] for part in site["parts"]] == [["my-lib"], []]
    changed = changes(document)
    assert [gpu.split(", ")[-1] for gpu in changed.pop("GPU")] == ["80.00 GiB", "40.00 GiB"]
    assert changed == {
        "CUDA driver": ("13.0", "12.8"),
        "NCCL_BUFFSIZE": (None, "1024"),
        "gone": ("1", None),
        "my-lib": ("1.0", "2.0"),
        "new": (None, "5"),
    }
    text = diff_text(before, after)
    assert "It runs through a changed package, my-lib: 1.0 -> 2.0" in text
    assert "NCCL_BUFFSIZE: (not set) -> 1024" in text
    assert "package gone: 1 -> (not installed)" in text

    bare = diff_json(record("c", {"train.py": script("f()", f=1)}), after)
    assert "new" not in changes(bare)
    assert "BEFORE lists no packages, so versions are not compared." in bare["notes"]


def test_the_stack_shown_is_the_one_that_grew(record):
    helper = "def get(size):\n    take(*room(size))\ndef weights():\n    get(100)"
    before = record("a", {"train.py": script(helper, "weights()")})
    after = record("a", {"train.py": script(helper, "def log():\n    get(1)", "log(); weights()")})
    (site,) = only_device(diff_json(before, after))["sites"]
    stack = [frame["function"] for frame in site["parts"][0]["stack"] if frame["kind"] == "python"]
    assert stack == ["get", "log", "<module>"]


C_PROGRAM = """
#include "cuda_api.h"
%s
void weights(void) { CUdeviceptr p; cuMemAlloc_v2(&p, 30 << 20); }
void scratch(void) { CUdeviceptr p; cuMemAlloc_v2(&p, %d << 20); }
int main(void) {
    CUcontext context;
    cuInit(0); cuDevicePrimaryCtxRetain(&context, 0); cuCtxSetCurrent(context);
    weights(); scratch();
}
"""


def test_a_rebuilt_and_renamed_binary(tmp_path):
    outs = []
    for name, padding, size in [("app", "", 2), ("app-new", "int pad(int x) { return x * x; }", 9)]:
        job = Job(tmp_path / name)
        (job.folder / "app.c").write_text(C_PROGRAM % (padding, size))
        driver = BUILD / "sim/libcuda.so.1"
        command = ["cc", f"-I{ROOT}/tests/sim", "-o", name, "app.c", driver]
        subprocess.run(command, cwd=job.folder, check=True)
        job.run(f"./{name}")
        outs.append(job.out)
    assert functions(*outs) == [("scratch (app-new)", 2, 9), ("weights (app-new)", 30, 30)]


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("libmine.so.1", "libmine.so.2.0"),
        ("libmine-0123abcd.so.1", "libmine-fedc9876.so.1"),
        ("_C.cpython-310-x86_64-linux-gnu.so", "_C.cpython-312-x86_64-linux-gnu.so"),
    ],
)
def test_a_library_under_its_next_name(record, tmp_path, old, new):
    outs = []
    for name, size in [(old, 3), (new, 7)]:
        shutil.copy(PROGRAMS / "taker.so", tmp_path / name)
        main = script(f"ctypes.CDLL({str(tmp_path / name)!r}).take({size})")
        outs.append(record("a", {"train.py": main}))
    (site,) = only_device(diff_json(*outs))["sites"]
    assert [row[1:] for row in mebibytes(site["parts"])] == [(3, 7)]


@pytest.mark.parametrize(("layer", "word"), [("native", "native"), ("python", "Python")])
def test_a_layer_that_one_run_lacks_splits_no_row(record, layer, word):
    tree = {"train.py": script("f(); g()", f=3, g=4)}
    document = diff_json(record("a", tree), record("a", tree, CUTRACE_OFF=layer))
    parts = [part for site in only_device(document)["sites"] for part in site["parts"]]
    assert {part["growth_bytes"] for part in parts} == {0}
    assert f"AFTER has no {word} frames, so sites are matched without them." in document["notes"]


@pytest.mark.parametrize("seed", range(sample(2, 40)))
def test_random_programs_and_the_sum_of_the_text(record, seed):
    chance = random.Random(seed)
    names = [f"f{number}" for number in range(40)]
    sizes = [{name: chance.randint(1, 20) for name in chance.sample(names, 30)} for _ in "ab"]
    before, after = (
        record(folder, {"train.py": script(*(f"{name}()" for name in own), **own)})
        for folder, own in zip("ab", sizes, strict=True)
    )
    assert functions(before, after) == sorted(
        (f"train.py {name}", sizes[0].get(name, 0), sizes[1].get(name, 0))
        for name in {*sizes[0], *sizes[1]}
    )
    growth = sum(sizes[1].values()) - sum(sizes[0].values())
    text = diff_text(before, after)
    table = text.split("allocated in\n")[1].split("\n\n")[0].splitlines()
    assert sum(float(row.split()[0]) for row in table) == growth
    assert f"({growth * MIB:+} bytes)" in text and "more functions" in text


def test_a_bundle_pairs_without_its_folders(record):
    def run(folder, first, encoder):
        calls = "enc.model.build(); dec.model.build(); net.cache.fill()"
        files = {
            "train.py": script("import enc.model, dec.model, net.cache, new.early", first, calls),
            "new/early.py": module(warm=2),
            "enc/model.py": module(build=encoder),
            "dec/model.py": module(build=20),
            "net/cache.py": module(fill=7),
        }
        out = record(folder, files)
        cutrace("bundle", out, "-o", out.with_suffix(".zip"))
        return out, out.with_suffix(".zip")

    # One more folder comes first in AFTER, which shifts the numbers of all the others.
    for before, after in itertools.product(run("old", "", 10), run("new", "new.early.warm()", 13)):
        sizes = [row[1:] for row in functions(before, after)]
        assert sorted(sizes) == [(0, 2), (7, 7), (10, 13), (20, 20)]
