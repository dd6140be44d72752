"""Secrets are planted wherever a trace has text, and sought in every decompressed byte."""

import os
import re
import shutil
import signal
import sys

import pytest
from support import format_writer as forge
from support.bundling import (
    HASH,
    bundle,
    every_byte,
    files_in,
    identity_of,
    processes,
    traces_in,
    unpacked,
)
from support.harness import ALLOCATE, MIB, ROOT, cutrace

USER, HOST, PROJECT = "zquentin", "gpubox-zanzibar", "skunkworks"
UUID = "GPU-5ec2e7aa-1111-2222-3333-444455556666"

SCRIPT = """
import os, socket, sys
import cutrace
from allocate import ACTIONS, allocate, use_gpu

class WarpDrive:
    def forward(self, size):
        return engage_zquentin(size)

def engage_zquentin(size):
    return allocate(size)

use_gpu(0)
allocate(3)
with cutrace.named_range("moonshot"), cutrace.named_range(f"{sys.argv[1]} {socket.gethostname()}"):
    WarpDrive().forward(5)
    WarpDrive().forward(1 << 30)
with cutrace.named_range(f"afterwards {os.getcwd()}/{sys.argv[2]}/x"):
    WarpDrive().forward(7)
    if sys.argv[3] == "kill":
        ACTIONS["kill"](None)
"""
OWN_NAMES = ["warp_trainer", "WarpDrive", "engage_", "moonshot"]


def found(secrets, data):
    return [secret for secret in secrets if secret.lower().encode() in data.lower()]


@pytest.mark.parametrize("ending", ["exit", "kill"])
def test_a_recorded_job(job, in_namespaces, ending):
    folder = job.folder / "home" / USER / PROJECT
    folder.mkdir(parents=True)
    (folder / "warp_trainer.py").write_text(SCRIPT)
    shutil.copy(ALLOCATE, folder)
    launch = f'hostname {HOST}.corp.example && exec "$@"'
    job.run(
        *in_namespaces("--uts"),
        *("sh", "-c", launch, "sh", sys.executable, folder / "warp_trainer.py"),
        *(f"/data/{USER}/corpus/train.bin", "hushdir", ending, "--token=hf_hunter2"),
        status=0 if ending == "exit" else -signal.SIGKILL,
        PYTHONPATH=ROOT / "python",
        CUTRACE_SIZE="1M",
        CUTRACE_JOB="nightingale",
        CUBLAS_WORKSPACE_CONFIG=f"{UUID},/srv/vault/x",
        HF_TOKEN="hf_swordfish",
    )
    original = job.process()
    recorded = [USER, HOST, "corp.example", PROJECT, "corpus", "hushdir", "nightingale", "vault"]
    recorded += [UUID[4:12], original["devices"][0]["uuid"][4:12], str(job.folder)]
    recorded += [os.path.realpath(sys.base_prefix) + "/bin"] * (sys.base_prefix != "/usr")
    never_recorded = ["hunter2", "swordfish"]
    raw = unpacked(job.traces()[0].read_bytes())
    assert found(recorded + OWN_NAMES + never_recorded, raw) == recorded + OWN_NAMES

    for options, kept in [
        (["--no-redact"], recorded + OWN_NAMES),
        ([], OWN_NAMES),
        (["--hash-names"], []),
    ]:
        path, _ = bundle(job.out, *options)
        assert found(recorded + OWN_NAMES + never_recorded, every_byte(path)) == kept
        (process,) = processes(path)
        sites = process["devices"][0]["live_sites"]
        assert sum(site["bytes"] for site in sites) == 15 * MIB
        assert [frame["line"] for frame in process["oom"]["stack"] if frame["line"]][-3:] == [
            11,
            8,
            17,
        ]
        if not options:
            assert HASH.sub("#", process["oom"]["ranges"]) == "moonshot > #"
        assert process["ended"] == {"exit": "exit", "kill": "killed"}[ending]


def forged(job, /, *events, **identity):
    job.out.mkdir(exist_ok=True)
    allocation = forge.event(forge.ALLOC, address=MIB, size=MIB, stack=1, time=1)
    path = job.out / f"{identity.get('rank')}.cutrace"
    path.write_bytes(forge.trace([*events, allocation], **identity))
    return path


def site_of(path):
    (frame,) = processes(path)[0]["devices"][0]["live_sites"][0]["stack"]
    return frame["file"], frame["function"]


def without_hashes(*texts):
    return tuple(HASH.sub("#", text) for text in texts)


@pytest.mark.parametrize(
    ("file", "kept"),
    [
        ("/home/ann/work/train.py", "/folder1/train.py"),
        ("/fsx/unlisted-person/my project/train.py", "/folder1/train.py"),
        ("../../ann/train.py", "/folder1/train.py"),
        ("train.py", "train.py"),
        ("C:\\Users\\ann\\work\\train.py", "/folder1/train.py"),
        ("/home/ann/ann_test.py", "/folder1/user_test.py"),
        ("/home/ann/planning.py", "/folder1/planning.py"),
        ("/home/ann.lee@corp.example/ann_lee_net.py", "/folder1/user_net.py"),
        ("/w/train (2).py", "/folder1/train (2).py"),
        ("/w/10.1.2.3.py", "/folder1/#.py"),
        ("/w/only-a-folder", "/folder1/#"),
        ("/w/" + "a" * 1018 + ".py", "/folder1/#.py"),
        ("https://corp.example", "/folder1/#.py"),
        ("/home/ann/site-packages/torch/nn/x.py", "/folder1/site-packages/torch/nn/x.py"),
        (
            "/home/max/site-packages/torch/max_pool2d.py",
            "/folder1/site-packages/torch/max_pool2d.py",
        ),
        ("/a/site-packages/vllm/models/zoo/x.py", "/folder1/site-packages/vllm/models/zoo/x.py"),
        ("/home/ann/site-packages/ann_lib/ops/x.py", "/folder1/site-packages/user_lib/ops/x.py"),
        ("/a/site-packages/not_installed/b/x.py", "/folder1/site-packages/#/#/x.py"),
        ("/a/site-packages/torch/b (c)/d/x.py", "/folder1/site-packages/torch/#/#/x.py"),
        ("/a/site-packages/torch/../../b/x.py", "/folder1/site-packages/torch/../../#/x.py"),
        ("/a/envs/b/lib/python3.12/runpy.py", "/folder1/lib/python3.12/runpy.py"),
        ("/a/lib/python3.12/asyncio/b/x.py", "/folder1/lib/python3.12/asyncio/#/x.py"),
        ("/a/lib/python3-of-ann/b/x.py", "/folder1/x.py"),
        ("/a/src/transformers/models/b/x.py", "/folder1/src/transformers/models/#/x.py"),
        ("/a/pytorch/torch/nn/modules/module.py", "/folder1/torch/nn/modules/module.py"),
        ("/a/venv/bin/accelerate", "/folder1/bin/accelerate"),
        ("/tmp/torchinductor_ann/cx/ann.py", "/folder1/user.py"),
        ("/tmp/ipykernel_77/123.py", "/ipykernel_0/123.py"),
        ("<eval_with_key>.7 from /home/ann/x.py:3 in f", "<eval_with_key>.7"),
        ("<frozen runpy>", "<frozen runpy>"),
        ("<string>", "<string>"),
        ("<generated by /srv/ann/x.py>", "<#>"),
    ],
    ids=lambda text: text[:60],
)
def test_what_is_kept_of_a_path(job, file, kept):
    installed = forge.note("package:ann-lib", "1.0")
    path, _ = bundle(forged(job, *forge.python_site(1, file, "step"), installed))
    assert without_hashes(*site_of(path)) == (kept, "step")


@pytest.mark.parametrize(
    ("frame", "kept"),
    [
        (("/usr/lib/x86_64-linux-gnu/libc.so.6", "clone"), None),
        (("libcublas.so.12.4.5.8", "a::(anonymous namespace)::b<c*, 3ul>::{lambda()#1}"), None),
        (("_C.cpython-312-x86_64-linux-gnu.so", "a::b[abi:cxx11]<c::..."), None),
        (("/srv/ann/server", "f(lambda at /srv/ann/x.cu:3)"), ("/folder1/server", "#")),
    ],
)
def test_what_is_kept_of_a_native_frame(job, frame, kept):
    path, _ = bundle(forged(job, *forge.stack(1, frame)))
    assert without_hashes(*site_of(path)) == (kept or frame)


@pytest.mark.parametrize(
    ("name", "kept"),
    [
        ("eval", "eval"),
        ("epoch 3 warm-up_2 größe", "epoch 3 warm-up_2 größe"),
        ("encoder/layer 3", "#"),
        ("load /mnt/team (a)/part.bin now", "#"),
        ("get https://me:pw@example.org/x?key=1 done", "#"),
        ("sync 10.1.2.3:29500", "#"),
        ("sync fe80::1", "#"),
        ("on ip-10-1-2-3", "#"),
        (f"on {UUID[:12]}", "#"),
        ("from NODE-7 and node-8", "from host1 and host2"),
        ("by localperson", "by user"),
    ],
)
def test_what_is_kept_of_a_range(job, name, kept):
    forged(job, forge.event(forge.RANGE, forge.texts(name), a=1, b=1), rank=0, host="node-7")
    forged(job, rank=1, host="node-8.lab.example")
    path, _ = bundle(job.out, USER="localperson")
    assert without_hashes(*(marked["name"] for marked in processes(path)[0]["ranges"])) == (kept,)


@pytest.mark.parametrize(
    ("key", "value", "kept"),
    [
        ("script", "train.py", None),
        ("script", "torch.distributed.run", None),
        ("script", "project.jobs.train", "train"),
        ("script", "project", "#"),
        ("python", "3.13.0rc2", None),
        ("package:torch", "2.6.0a0+df5bbc0.nv24.11 and 2.5.1", None),
        ("package:torch", "2.6.0+build.corp.example", "2.6.0+#"),
        ("env:PYTORCH_ALLOC_CONF", "roundup_power2_divisions:[256:1,>:4],backend:native", None),
        (
            "env:PYTORCH_ALLOC_CONF",
            "later:2,expandable_segments:True",
            "#:2,expandable_segments:True",
        ),
        ("env:CUBLAS_WORKSPACE_CONFIG", ":4096:8", None),
        ("env:XLA_PYTHON_CLIENT_MEM_FRACTION", ".75", None),
        ("env:TF_GPU_ALLOCATOR", "/srv/true,1/x", "#"),
    ],
)
def test_what_is_kept_of_a_note(job, key, value, kept):
    site = forge.python_site(1, "/project/jobs/train.py", "step")
    software = processes(bundle(forged(job, *site, forge.note(key, value)))[0])[0]["software"]
    values = software | software["packages"] | software["environment"]
    assert without_hashes(values[key.rpartition(":")[2]]) == (kept or value,)


def test_gpus_keep_their_names(job):
    names = ["NVIDIA H100 80GB HBM3", "NVIDIA A100-SXM4-40GB MIG 1g.5gb", "GRID A100-4C"]
    names += ["NVIDIA GeForce RTX 3080 Ti Laptop GPU", "Tesla V100-PCIE-32GB", "Orin (nvgpu)"]
    for rank, name in enumerate(names):
        forged(job, forge.event(forge.DEVICE, forge.texts(name, UUID)), rank=rank)
    path, _ = bundle(job.out, "--hash-names")
    assert [process["devices"][0]["name"] for process in processes(path)] == names


def test_aliases_keep_apart_what_was_apart(job):
    other = UUID.replace("5ec2", "abcd")
    settings = "max_split_size_mb:128,expandable_segments:True"
    for rank, (host, uuid) in enumerate([("a1", UUID), ("b2", other), ("a1", UUID)]):
        forged(
            job,
            forge.event(forge.DEVICE, forge.texts("A GPU", uuid)),
            forge.note("env:CUDA_VISIBLE_DEVICES", f"{UUID[:12]},{other}"),
            forge.note("env:PYTORCH_CUDA_ALLOC_CONF", settings),
            forge.note("package:nvidia-cublas", "12.4.5.8"),
            rank=rank,
            host=host,
        )
    path, _ = bundle(job.out, USER="max")
    seen = processes(path)
    assert [process["host"] for process in seen] == ["host1", "host2", "host1"]
    gpus = [process["devices"][0]["uuid"] for process in seen]
    assert gpus[0] == gpus[2] != gpus[1]
    assert seen[0]["software"]["environment"] == {
        "CUDA_VISIBLE_DEVICES": f"{gpus[0]},{gpus[1]}",
        "PYTORCH_CUDA_ALLOC_CONF": settings,
    }
    assert seen[0]["software"]["packages"] == {"nvidia-cublas": "12.4.5.8"}


def test_what_a_later_cutrace_records_is_dropped(job):
    events = [
        forge.event(63, b"secret-kind"),
        forge.event(11, b"secret-gap"),
        forge.event(forge.ALLOC, b"secret-payload", address=8 * MIB, size=MIB),
        forge.event(25, forge.v(0) + b"secret-after-a-number"),
        forge.event(forge.FRAME, forge.texts("x.py", "f", "f", "secret-field"), address=1),
        forge.event(forge.DEVICE, forge.texts("A GPU", "secret-uuid", "secret-serial")),
        forge.note("argv", "secret-argument"),
        forge.note("processes", "secret-neighbour"),
        forge.note("script-text", "secret-source"),
        forge.note("env:PYTORCH_TOKEN", "secret-variable"),
    ]
    path = forged(job, *events, last=forge.v(0, 0, 0, 1) + b"secret-identity")
    section = forge.v(99) + forge.texts("secret-section")
    with path.open("ab") as file:
        file.write(forge.chunk(2, b"secret-chunk", kind=9) + forge.chunk(3, section, kind=2))
        file.write(b"secret-left-by-an-earlier-lap")
    assert b"secret" not in every_byte(bundle(path)[0])


def test_hashes_spare_well_known_libraries(job):
    def native(number, file, function):
        frame = forge.event(forge.FRAME, forge.texts(file, "", ""), address=number)
        return frame, forge.event(forge.SYMBOL, forge.texts(function), address=number)

    original = forged(
        job,
        *forge.python_site(1, "/w/acme_model.py", "acme_attention"),
        *forge.python_site(2, "/v/site-packages/acme_lib/acme_ops.py", "acme_fused"),
        *forge.python_site(3, "/v/site-packages/transformers/trainer.py", "training_step"),
        *forge.python_site(7, "/w/src/transformers/acme/acme_run.py", "acme_step"),
        *forge.python_site(8, "/w/torch/nn/acme_layer.py", "acme_gate"),
        *native(9, "/v/site-packages/torch/lib/../../acme_ext/libacme_ext.so", "acme::bind"),
        *native(10, "/w/pytorch/torch/lib/libtorch_cpu.so", "at::empty"),
        *native(4, "/w/libacme.so", "acme::launch"),
        *native(6, "/w/libtorch_acme.so", "acme::fuse(lambda at /home/acme/x.cu:3)"),
        *native(5, "/v/lib/libcublas.so.12", "cublasCreate_v2"),
        forge.note("build-id:/w/libacme.so", "00ff"),
        forge.note("package:acme-lib", "1.0"),
        forge.note("package:torch", "2.5.1"),
        forge.note("script", "acme_model.py"),
    )
    path, _ = bundle(original, "--hash-names")
    public = ["transformers/trainer.py", "training_step", "libcublas", "2.5.1"]
    public.append("at::empty")
    assert found(["acme", *public], every_byte(path)) == public
    assert site_of(path)[0].endswith("/" + processes(path)[0]["software"]["script"])


def test_a_hash_does_not_depend_on_the_name(job):
    def hashed(name):
        site = forge.python_site(1, f"{name}.py", f"{name}_step")
        return site_of(bundle(forged(job, *site), "--hash-names")[0])

    assert hashed("acme") == hashed("globex")


def test_hostile_names_stay_text(job):
    name = b"```\n# x <script>alert(1)</script> \x1b[2J \xff ````"
    identity = {"host": b"../\x1b[2J<b>", "job": b"\x1b]0;x\x07", "rank": 0}
    forged(job, *forge.python_site(1, b"x.py", name), **identity)
    for options in [], ["--no-redact"]:
        path, printed = bundle(job.out, *options)
        files = files_in(path)
        assert all(re.fullmatch(r"(traces/)?[\w-]+\.\w+", name) for name in files)
        assert "\033" not in printed and b"<script>alert" not in files["report.html"]
        for text in "issue.md", "report.txt", "contents.txt":
            assert files[text].decode().replace("\n", "").isprintable()
    before, inside, after = files["issue.md"].decode().split("`````")
    assert "alert" in inside and "alert" not in before + after


def test_a_bundle_never_follows_this_machines_processes(job):
    with job.start(sys.executable, ALLOCATE, "hold=4", "touch=up", "wait=go", "kill") as process:
        job.wait_for("up")
        job.wait_for_events(1)
        path, _ = bundle(job.out)
        by_hand = shutil.make_archive(job.folder / "by-hand", "zip", job.out)
        assert processes(by_hand)[0]["ended"] == "unknown"
        (job.folder / "go").touch()
        process.communicate()
    identity = identity_of(traces_in(path)[0])
    assert (identity.pid_space, identity.process_start) == (0, 0)
    assert (processes(path)[0]["ended"], job.process()["ended"]) == ("running", "killed")
    assert processes(path)[0]["devices"][0]["live_bytes"] == 4 * MIB
    assert not cutrace("report", path).stderr
