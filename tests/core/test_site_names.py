"""Which frame names a site, what tells two callers apart, and whose code counts as the user's."""

import csv
import json
import re
import sys

import pytest
from support.bundling import bundle, every_byte
from support.diff_output import diff_json, mebibytes, only_device, write_tree
from support.harness import ALLOCATE, MIB, Job, cutrace, recorder_lines, without_code
from support.site_stacks import ADAM, CALL, FSDP, LINEAR, MAIN, MLP, TRAIN, UNDER, snapshot
from support.snapshot_output import report


def sites(path):
    return report(path)["devices"][0]["live_sites"]


def rows(path):
    table = cutrace("report", path).stdout.partition("allocated at\n")[2].partition("\n\n")[0]
    return re.findall(r"^ *(\d+)\.00 MiB .* [mu]?s  (.*)", table, re.M)


NAMES = [
    ([*LINEAR, *MLP, TRAIN, MAIN], "modeling_net.py:46 Mlp.forward -> Linear.forward" + UNDER),
    (
        [*LINEAR, "net.py:4 Net.forward", *CALL, TRAIN, MAIN],
        "net.py:4 Net.forward -> Linear.forward",
    ),
    (["net.py:4 build.<locals>.Net.forward", MAIN], "net.py:4 Net.forward"),
    (["net.py:4 wrapper", MAIN], "net.py:4 wrapper"),
    (["timm/warp.py:2 Warp.__call__", TRAIN, MAIN], "timm/warp.py:2 Warp.__call__" + UNDER),
    (
        [LINEAR[0], "accelerate/hooks.py:1 new_forward", "timm/tools.py:2 wrapper", *MLP, MAIN],
        "modeling_net.py:46 Mlp.forward -> Linear.forward" + UNDER,
    ),
    (["cupy/basic.py:2 zeros", MAIN], "train.py:7 main -> cupy.basic.zeros"),
    ([*ADAM, MAIN], "train.py:7 main -> Adam.step"),
    ([*ADAM, TRAIN, MAIN], "torch/optim/adam.py:3 Adam._init_group" + UNDER),
    ([f"{FSDP}:3 gather", f"{FSDP}:9 FSDP.forward", MAIN], "fully_sharded.py:3 gather" + UNDER),
    ([*LINEAR, f"{FSDP}:9 FSDP.forward", MAIN], "train.py:7 main -> FSDP.forward"),
    (
        [LINEAR[0], "timm/tools.py:2 wrapper", *MLP, TRAIN],
        "modeling_net.py:46 Mlp.forward -> Linear.forward",
    ),
]


@pytest.mark.parametrize(("stack", "name"), NAMES)
def test_a_site_is_the_innermost_line_that_means_something(tmp_path, stack, name):
    path = snapshot(tmp_path, stack)
    (site,) = sites(path)
    assert (site["name"], len(site["stack"])) == (name, len(stack))
    assert rows(path) == [("2", name)]
    assert sites(bundle(path)[0])[0]["name"] == name
    (hashed,) = sites(bundle(path, "--hash-names")[0])
    assert hashed["site_frame"]["line"] == site["site_frame"]["line"]


def test_one_library_line_is_a_row_under_each_of_the_users(tmp_path):
    path = snapshot(tmp_path, [*MLP, MAIN], [*MLP, "train.py:8 main"])
    place = "modeling_net.py:46 Mlp.forward, under train.py"
    assert rows(path) == [("4", f"{place}:8"), ("2", f"{place}:7")]


def test_callers_show_where_the_ways_part(tmp_path):
    norm, other = "net.py:2 norm", "net.py:30 other"
    ways = [("net.py:5 Net.forward", MAIN), ("net.py:6 Net.forward", MAIN)]
    ways += [("net.py:6 Net.forward", "train.py:8 main")]
    path = snapshot(tmp_path, *([norm, a, *CALL, b] for a, b in ways), [other, MAIN])
    callers = ["net.py:6, from train.py:8", "net.py:6, from train.py:7", "net.py:5"]
    assert rows(path) == [
        ("12", norm),
        *((size, f"  called from {text}") for size, text in zip("642", callers, strict=True)),
        ("8", other),
    ]
    assert [[f["line"] for f in site["callers"]] for site in sites(path)] == [
        [],
        [6, 8],
        [6, 7],
        [5],
    ]
    table = csv.DictReader(cutrace("export", path, "--format=csv", "-o", "-").stdout.splitlines())
    found = {(row["site"], row["callers"]) for row in table if row["kind"] == "tensor"}
    assert found == {(other, ""), *((norm, f"called from {text}") for text in callers)}


def test_a_stack_that_only_ends_sooner_has_no_other_caller(tmp_path):
    inner = ["net.py:2 norm", "net.py:5 step"]
    assert rows(snapshot(tmp_path, inner, [*inner, MAIN])) == [("6", "net.py:2 norm")]


LIBRARY = """\
import ctypes
def wrapper(function, size):
    function(size)
def grow(size):
    ctypes.CDLL("libcuda.so.1").cuMemAlloc_v2(ctypes.byref(ctypes.c_uint64()), room(size))
def fit():
    wrapper(grow, 6)
    wrapper(grow, 9999)
def room(size):
    return ctypes.c_size_t(size << 20)
"""
SCRIPT = """\
import allocate, my_lib.nets.big
allocate.use_gpu(0)
my_lib.nets.big.fit()
allocate.give_up(None)
"""
INSTALLED = "secret env/site-packages"
OWN, NOT_OWN = "my_lib/nets/big.py:5 grow", "my_lib/nets/big.py:5 grow, under main.py:3"


def train(job, own=None):
    write_tree(job.folder, {f"{INSTALLED}/my_lib/nets/big.py": LIBRARY, "main.py": SCRIPT})
    variables = {"PYTHONPATH": f"{job.folder / INSTALLED}:{ALLOCATE.parent}", "HOME": job.folder}
    command = sys.executable, "-B", "main.py"
    variables |= {"CUSIM_CAPACITY": "960M", "CUTRACE_OFF": "native", "CUTRACE_OWN_CODE": own}
    return job.run(*command, **variables)


def failed_at(path, **options):
    text = cutrace("report", path, **options).stdout
    return re.search("^FAILED AT (.*)", text, re.M)[1]


@pytest.fixture(scope="module")
def plain(tmp_path_factory):
    job = Job(tmp_path_factory.mktemp("plain"))
    job.stderr = train(job).stderr
    return job


def test_stderr_and_the_stack_name_the_librarys_line_and_leave_out_wrappers(plain):
    assert f"cutrace: at {NOT_OWN}" in recorder_lines(plain.stderr)
    stack = without_code(plain.text()).partition(f"FAILED AT {NOT_OWN}\n")[2].partition("\n\n")[0]
    assert [line.split()[-1] for line in stack.splitlines()] == ["grow", "fit", "<module>"]
    assert "wrapper" in [frame["function"] for frame in plain.process()["oom"]["stack"]]


@pytest.mark.parametrize(
    "value",
    [
        *("my_lib", "My-Lib", "my_lib.nets", "my_lib/nets/", "my_lib/nets/big.py", "my_lib.*"),
        *("a,my_lib", "a:my_lib", "a; my_lib", "a my_lib b", ' "a", "my_lib"\r', "['my_lib']"),
        *(f"{INSTALLED}/my_lib", f"./{INSTALLED}/x/../my_lib/", f"a,'~/{INSTALLED}/my_lib'"),
        *(f"~/{INSTALLED}", "/elsewhere/site-packages/my_lib"),
    ],
)
def test_own_code_may_be_named_when_reading(plain, value):
    assert failed_at(plain.out, cwd=plain.folder, CUTRACE_OWN_CODE=value, HOME=plain.folder) == OWN


@pytest.mark.parametrize(
    "value", ["", ",: ", "my", "nets", "my_lib.net", ".", "~", "/", "secret env"]
)
def test_other_names_and_a_folder_around_the_environment_claim_nothing(plain, value):
    options = {"cwd": plain.folder, "CUTRACE_OWN_CODE": value, "HOME": plain.folder}
    assert failed_at(plain.out, **options) == NOT_OWN


@pytest.mark.parametrize("folder", ["/opt/app/bin", "/opt/app/lib/python3.12/tools"])
def test_a_folder_that_passes_for_pythons_may_be_named(tmp_path, folder):
    file = "fit" if folder.endswith("bin") else "fit.py"
    path = snapshot(tmp_path, [f"{folder}/{file}:3 fit", MAIN])
    for value, name in (("/opt/app", MAIN), (folder, f"{file}:3 fit")):
        text = cutrace("report", path, "--json", CUTRACE_OWN_CODE=value).stdout
        (site,) = json.loads(text)["processes"][0]["devices"][0]["live_sites"]
        assert site["name"].partition(" -> ")[0] == name


def test_own_code_is_kept_in_the_trace_and_its_folder_is_not(job, plain):
    printed = train(job, f"~/{INSTALLED}/my_lib/,/hidden/folder").stderr
    assert f"cutrace: at {OWN}" in recorder_lines(printed)
    (saved,) = job.out.glob("*.oom.txt")
    assert f"FAILED AT {OWN}\n" in saved.read_text()
    assert failed_at(job.out) == OWN
    assert job.process()["oom"]["uses"] == plain.process()["oom"]["uses"]
    cutrace("export", job.out, "-o", job.folder / "s.pickle")
    assert failed_at(job.folder / "s.pickle") == OWN
    shared = bundle(job.out)[0]
    assert failed_at(shared).endswith("/big.py:5 grow")
    assert not re.search(b"secret|hidden/", every_byte(shared))
    assert report(bundle(job.out, "--hash-names")[0])["oom"]["user_frame"]["line"] == 5
    functions = mebibytes(only_device(diff_json(plain.out, job.out))["sites"])
    assert ("my_lib/nets/big.py grow", 6, 6) in functions


def test_own_code_changes_no_use(tmp_path):
    path = snapshot(tmp_path, [*ADAM, TRAIN, MAIN], [*LINEAR, *MLP, MAIN])
    usual, own = (
        cutrace("report", path, CUTRACE_OWN_CODE=value).stdout for value in ("", "torch,timm")
    )
    uses = [re.findall(r"(\d)\.00 MiB +(activations|optimizer state)", t) for t in (usual, own)]
    assert uses[0] == uses[1] != []
    assert "torch/nn/modules/linear.py:9 Linear.forward\n" in own


def test_a_diff_has_the_librarys_function_under_the_users(tmp_path):
    (tmp_path / "after").mkdir()
    stack = [*LINEAR, *MLP, TRAIN, MAIN]
    paths = snapshot(tmp_path, stack), snapshot(tmp_path / "after", stack, [*ADAM, TRAIN, MAIN])
    (row,) = only_device(diff_json(*paths))["sites"]
    assert row["name"] == "train.py main"
    assert mebibytes(row["parts"]) == [
        ("Trainer.train -> timm/modeling_net.py Mlp.forward -> Linear.forward", 2, 2),
        ("Trainer.train -> torch/optim/adam.py Adam._init_group", 0, 4),
    ]


# As Inductor writes it. Each size is in MiB.
GENERATED = """\
# Topologically Sorted Source Nodes: [x], Original ATen: [aten.cos]
def call(empty_strided_cuda, extern_kernels, kernel, cpp_fused_0, alias):
    buf1 = empty_strided_cuda(1)
    # Topologically Sorted Source Nodes: [h], Original ATen: [aten.silu, aten.t, aten.mm]
    extern_kernels.mm(0, out=buf1)
    buf2 = empty_strided_cuda(2)
    buf22 = empty_strided_cuda(3)
    # Source Nodes: [a, b], Original ATen: [aten.view, aten.silu, aten.mul, acme.rope]
    stream0 = str(0)
    kernel.run(buf1, buf22, stream=stream0)
    buf4 = empty_strided_cuda(4)
    # Topologically Sorted Source Nodes: [c], Original ATen: [aten.exp]
    cpp_fused_0(buf4)
    buf5 = empty_strided_cuda(5)
    buf6 = empty_strided_cuda(6)
    part = alias(buf6)
    # Topologically Sorted Source Nodes: [d], Original ATen: [aten.permute]
    kernel.run(buf2, buf4, buf5, buf6, part)
"""
RUNNER = """\
import allocate, {module} as generated
from unittest.mock import Mock
allocate.use_gpu(0)
generated.call(allocate.allocate, *[Mock()] * 4)
"""


def test_a_buffer_of_inductors_has_the_operators_of_the_kernel_that_it_is_for(job):
    module = "c" + "a2" * 25 + "b"
    files = {f"{module}.py": GENERATED, "site-packages/allocate.py": ALLOCATE.read_text()}
    write_tree(job.folder, files | {"main.py": RUNNER.format(module=module)})
    job.run(sys.executable, "-B", "main.py", PYTHONPATH=job.folder / "site-packages")
    (job.folder / f"{module}.py").unlink()

    def operators(path):
        found = {s["bytes"] // MIB: s["operator"] or s["fused_operators"] for s in sites(path)}
        return [found[size] for size in range(1, 7)]

    fused = ["aten::silu", "aten::mul", "acme::rope"]
    expected = ["aten::mm", [], fused, [], "aten::permute", []]
    cutrace("export", job.out, "-o", job.folder / "s.pickle")
    for path in job.out, job.folder / "s.pickle", bundle(job.out)[0]:
        assert operators(path) == expected
    assert " -> fused silu+mul+acme::rope" in job.text()
    hashed = operators(bundle(job.out, "--hash-names")[0])
    assert hashed[2][:2] == fused[:2] and "acme" not in hashed[2][2]
