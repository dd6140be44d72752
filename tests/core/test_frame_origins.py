"""Whose code a frame is, and what it is doing, follow from its package and never from a name."""

import base64
import hashlib
import re

import pytest
from support import format_writer as forge
from support.bundling import bundle
from support.harness import MIB, cutrace
from support.snapshot_output import BASE, entry, report, save, segment, stack

PACKAGES = "/env/lib/python3.12/site-packages"
WINDOWS = r"C:\Users\ann\env\Lib"
MAIN = ("/job/train.py", "main", 7)
HASH = base64.b32encode(hashlib.sha256(b"kernel").digest())[:51].decode().lower()
INDUCTOR = f"/scratch/cache/{HASH[:2]}/c{HASH}.py"
COMPILED = (
    (INDUCTOR, "call", 90),
    (f"{PACKAGES}/torch/_inductor/output_code.py", "__call__", 600),
    (f"{PACKAGES}/torch/_functorch/_aot_autograd/runtime_wrappers.py", "runtime_wrapper", 300),
)


def one_tensor(folder, *frames):
    history = [entry("alloc", 0, 20, frames=stack(*frames))]
    return save(folder / "s.pickle", [segment(20)], history)


def use_and_line(path):
    (device,) = report(path)["devices"]
    (use,) = [use for use, size in device["peak_uses"].items() if size]
    return use, device["live_sites"][0]["user_frame"]["line"]


@pytest.mark.parametrize(
    ("file", "function"),
    [
        ("/job/vit-pytorch/optim/loop.py", "train_step"),
        ("/job/torch/optim/loop.py", "train_step"),
        ("/job/pytorch/nn/modules/net.py", "__init__"),
        ("/job/torch/export.py", "load_state_dict"),
        ("/job/my-packages/net.py", "from_pretrained"),
        ("/job/vision-transformers/models/vit.py", "__init__"),
        ("/job/src/transformers/vit.py", "from_pretrained"),
        ("/job/torchinductor_notes/try.py", "call"),
        ("/job/lib/python3-tools/run.py", "run"),
        ("/job/not-site-packages/torch/optim/loop.py", "step"),
        (r"C:\job\lib\model.py", "run"),
        (r"C:\job\vit-pytorch\optim\loop.py", "train_step"),
    ],
)
def test_a_users_folder_is_no_framework(tmp_path, file, function):
    assert use_and_line(one_tensor(tmp_path, (file, function, 3), MAIN)) == ("other", 3)


def test_a_folder_inside_a_package_is_not_that_framework(tmp_path):
    inner = (f"{PACKAGES}/zoo/torch/optim/loop.py", "train_step", 3)
    assert use_and_line(one_tensor(tmp_path, inner, MAIN)) == ("other", 7)


@pytest.mark.parametrize(
    ("file", "function", "use"),
    [
        (f"{PACKAGES}/torch/optim/adam.py", "step", "optimizer_state"),
        ("/usr/lib/python3/dist-packages/torch/nn/modules/module.py", "_apply", "weights"),
        (
            f"{PACKAGES}/deepspeed-0.9-py3.12.egg/deepspeed/runtime/zero/s.py",
            "step",
            "optimizer_state",
        ),
        (f"{PACKAGES}/transformers/core_model_loading.py", "_materialize_copy", "weights"),
        (rf"{WINDOWS}\site-packages\torch\nn\modules\module.py", "_call_impl", "activations"),
        (r"\\server\env\lib\site-packages\torch\optim\adam.py", "step", "optimizer_state"),
        (r".venv\Lib\site-packages\torch\optim\adam.py", "step", "optimizer_state"),
        (rf"{WINDOWS}\contextlib.py", "inner", "other"),
        (r"c:\conda\lib\concurrent\futures\thread.py", "run", "other"),
        (INDUCTOR, "call", "other"),
        (f"/tmp/torchinductor_ann/{HASH[:2]}/c{HASH}.py", "call", "other"),
        ("<eval_with_key>.3 from /job/net.py:5 in forward", "forward", "other"),
        (f"fx_generated__{HASH}.py", "forward", "other"),
    ],
)
def test_a_frameworks_file_is_not_the_users_even_in_a_bundle(tmp_path, file, function, use):
    path = one_tensor(tmp_path, (file, function, 3), MAIN)
    assert use_and_line(path) == (use, 7)
    for options in [], ["--hash-names"]:
        assert use_and_line(bundle(path, *options)[0]) == (use, 7)


@pytest.mark.parametrize(
    ("file", "function", "use"),
    [
        ("/code/pytorch/torch/nn/modules/module.py", "_call_impl", "activations"),
        ("/code/pytorch/torch/optim/optimizer.py", "wrapper", "optimizer_state"),
        ("/code/hf/src/transformers/modeling_utils.py", "from_pretrained", "weights"),
    ],
)
def test_a_framework_may_run_from_its_source_tree(tmp_path, file, function, use):
    path = one_tensor(tmp_path, (file, function, 3), MAIN)
    assert use_and_line(path)[0] == use_and_line(bundle(path)[0])[0] == use
    assert use_and_line(bundle(path, "--hash-names")[0])[0] == use


def test_a_windows_site_has_short_names(tmp_path):
    einsum = (rf"{WINDOWS}\site-packages\torch\functional.py", "einsum", 373)
    path = one_tensor(tmp_path, einsum, (r"C:\job\net.py", "attend", 9))
    (site,) = report(path)["devices"][0]["live_sites"]
    assert site["name"] == "net.py:9 attend -> torch.functional.einsum"


def test_compiled_code_is_a_models_unless_an_optimizer_runs_it(tmp_path):
    assert use_and_line(one_tensor(tmp_path, *COMPILED, MAIN)) == ("activations", 7)
    step = (f"{PACKAGES}/torch/optim/adam.py", "step", 200)
    assert use_and_line(one_tensor(tmp_path, *COMPILED, step, MAIN)) == ("optimizer_state", 7)


@pytest.mark.parametrize(
    ("binary", "library"),
    [
        (f"{PACKAGES}/jaxlib/xla_extension.so", "JAX"),
        ("/opt/nccl/libnccl.so.2", "NCCL"),
        ("/job/libnccl-tests/bench", "bench"),
        ("/job/libtorch/demo", "demo"),
        ("/job/try-jaxlib/demo", "demo"),
    ],
)
def test_a_binary_is_known_by_its_own_name_or_its_package(tmp_path, binary, library):
    taken = forge.event(forge.ALLOC, time=1, stack=1, address=BASE, size=20 * MIB)
    failed = forge.event(forge.FAILURE, forge.v(0, 0, 0), time=2, stack=1, size=20 * MIB)
    path = tmp_path / "job.cutrace"
    path.write_bytes(forge.trace([*forge.stack(1, (binary, "take")), taken, failed]))
    assert [share["name"] for share in report(path)["oom"]["libraries"]] == [library]


@pytest.mark.parametrize("inner", ["<listcomp>", "<genexpr>", "<lambda>"])
def test_a_line_is_one_row_with_the_functions_written_on_it(tmp_path, inner):
    elsewhere = (MAIN[0], inner, 3)
    events = []
    for number, frames in enumerate([[], [(MAIN[0], inner, MAIN[2])], [elsewhere]], 1):
        events += forge.stack(number, *frames, MAIN)
        events.append(forge.event(forge.ALLOC, address=number << 30, size=MIB, stack=number))
    (tmp_path / "a.cutrace").write_bytes(forge.trace(events))
    rows = re.findall(r"(\d) x 1.00 MiB .* (train.py.*)", cutrace("report", tmp_path).stdout)
    assert rows == [("2", "train.py:7 main"), ("1", f"train.py:3 {inner}")]
