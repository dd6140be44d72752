"""Memory that one thread takes while another waits for it is the waiting line's."""

import pickle

import pytest
from support import format_writer as forge
from support.bundling import bundle
from support.harness import GIB, MIB, cutrace
from support.snapshot_output import BASE, entry, report, save, segment

PACKAGES = "/opt/env/lib/python3.12/site-packages"
HEADING = "in the thread that waits for it:"
TRUNCATED = 1

NCCL = f"{PACKAGES}/nvidia/nccl/lib/libnccl.so.2"
PROXY = (NCCL, "ncclCudaCalloc"), (NCCL, "ncclProxyService")
COLLECTIVE = (f"{PACKAGES}/torch/distributed/distributed_c10d.py", "all_reduce", 2900)
USER = ("/job/train.py", "main", 31)
PROXY_SITE = "train.py:31 main -> torch.distributed.distributed_c10d.all_reduce -> libnccl.so.2"


def written(folder, *stacks, site):
    """The site holds 70 GiB of 80, and fails to get 20 more."""
    card = forge.v(80 * GIB + 1, 10 * GIB + 1, 0)
    events = [
        *(event for stack in stacks for event in stack),
        forge.event(forge.ALLOC, time=1, stack=site, address=BASE, size=70 * GIB),
        forge.event(forge.FAILURE, card, time=2, stack=site, size=20 * GIB),
    ]
    path = folder / "job.cutrace"
    path.write_bytes(forge.trace(events))
    return path


@pytest.fixture
def proxy(tmp_path):
    waiter = forge.stack(1, COLLECTIVE, USER)
    return written(tmp_path, waiter, forge.stack(2, *PROXY, caller=1, flags=forge.AWAITED), site=2)


def only_site(path):
    (site,) = report(path)["devices"][0]["live_sites"]
    return site


def assert_leads_to_the_waiting_line(site):
    assert site["name"] == PROXY_SITE
    assert [frame["function"] for frame in site["stack"]] == [
        frame[1] for frame in (*PROXY, COLLECTIVE, USER)
    ]
    assert (site["waiting_thread_from"], site["stack_truncated"]) == (len(PROXY), False)


def test_the_site_and_the_failure_name_the_waiting_line(proxy):
    assert_leads_to_the_waiting_line(only_site(proxy))
    oom = report(proxy)["oom"]
    assert_leads_to_the_waiting_line(oom)
    assert [library["name"] for library in oom["libraries"]] == ["NCCL"]
    assert not any("ncclCudaCalloc" in text for cause in oom["causes"] for text in cause["try"])


def test_the_text_shows_both_threads_apart(proxy):
    working, waiting = cutrace("report", proxy).stdout.split(HEADING)
    assert "ncclProxyService" in working
    assert [line.strip() for line in waiting.splitlines()[1:3]] == [
        "torch/distributed/distributed_c10d.py:2900 all_reduce",
        "/job/train.py:31 main",
    ]


def test_a_bundle_keeps_it(proxy):
    assert_leads_to_the_waiting_line(only_site(bundle(proxy)[0]))


def test_exports_keep_it(proxy, tmp_path):
    cutrace("export", proxy, "-o", tmp_path / "out.pickle")
    assert_leads_to_the_waiting_line(only_site(tmp_path / "out.pickle"))
    (taken,) = pickle.loads((tmp_path / "out.pickle").read_bytes())["segments"]
    assert taken["blocks"][0]["frames"][len(PROXY)]["name"] == HEADING
    cutrace("export", proxy, "-o", tmp_path / "out.pftrace")
    assert f"{HEADING}\ntorch/distributed".encode() in (tmp_path / "out.pftrace").read_bytes()


def test_a_call_to_backward_is_no_waiting_thread(tmp_path):
    engine = forge.stack(2, ("libtorch_cuda.so", "run"), caller=1, flags=TRUNCATED)
    site = only_site(written(tmp_path, forge.stack(1, USER), engine, site=2))
    assert (site["waiting_thread_from"], site["stack_truncated"]) == (None, True)


def test_the_waiting_thread_may_be_in_backward(tmp_path):
    engine = forge.stack(2, ("libtorch_cpu.so", "torch::autograd::AccumulateGrad::apply"), caller=1)
    worker = forge.stack(3, *PROXY, caller=2, flags=forge.AWAITED)
    site = only_site(written(tmp_path, forge.stack(1, USER), engine, worker, site=3))
    assert site["name"] == "train.py:31 main -> AccumulateGrad -> libnccl.so.2"


@pytest.mark.parametrize(
    ("function", "use"), [("_apply", "weights"), ("_call_impl", "activations"), ("extra", "other")]
)
def test_the_use_follows_from_the_waiting_thread(tmp_path, function, use):
    frames = [
        {"filename": "/usr/lib/python3.12/concurrent/futures/thread.py", "name": "run", "line": 58},
        {"filename": "", "name": HEADING, "line": 0, "cutrace_waiting": True},
        {"filename": f"{PACKAGES}/torch/nn/modules/module.py", "name": function, "line": 900},
        {"filename": "/job/train.py", "name": "main", "line": 31},
    ]
    path = save(tmp_path / "s.pickle", [segment(20)], [entry("alloc", 0, 20, frames=frames)])
    assert report(path)["devices"][0]["peak_uses"][use] == 20 * MIB
    assert only_site(path)["user_frame"]["line"] == 31
