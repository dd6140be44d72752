"""A site leads with the user's line, then the library call or autograd node, then the operator."""

import sys

import pytest
from support.holders import BY_COLLECTOR, FREE, events_of
from support.workloads import lines_in

SCENES = "forward backward recomputation failed_backward overlapping_backward pinned collector"


@pytest.fixture
def traced(run):
    return run("sites.py", *SCENES.split())


def site_of(traced, name):
    point = traced.point(name)
    sites = traced.device_at(point)["live_sites"]
    wanted = (point["line"], point["size"])
    found = [site for site in sites if (site["user_frame"]["line"], site["bytes"]) == wanted]
    assert len(found) == 1, (wanted, [(site["name"], site["bytes"]) for site in sites])
    assert found[0]["name"].startswith(f"sites.py:{point['line']} ")
    return found[0]


@pytest.mark.parametrize(
    ("name", "call", "operator"),
    [
        ("empty", None, "aten::empty"),
        ("to", None, "aten::to"),
        ("div", None, "aten::div"),
        ("softmax", "torch.nn.functional.softmax", "aten::softmax"),
        ("module", "LayerNorm.forward", "aten::layer_norm"),
        ("underscores", None, "aten::native_layer_norm"),
        ("in place", None, "aten::resize_"),
    ],
)
def test_forward(traced, name, call, operator):
    site = site_of(traced, name)
    if name == "module" and sys.version_info < (3, 11):  # code has no qualified name there
        call = "torch.nn.modules.normalization.forward"
    assert (site["call"], site["node"], site["operator"]) == (call, None, operator)


@pytest.mark.parametrize(
    ("name", "node", "operator"),
    [
        ("backward", "SinBackward0", "aten::mul"),
        ("grad", "TanhBackward0", "aten::tanh_backward"),
        ("checkpoint", "ExpBackward0", "aten::mul"),
        ("reentrant checkpoint", "ExpBackward0", "aten::mul"),
        ("outlasting", "SinhBackward0", "aten::mul"),
        ("after an exception", "SigmoidBackward0", "aten::sigmoid_backward"),
    ],
)
def test_backward_shows_the_node_under_the_calling_line(traced, name, node, operator):
    site = site_of(traced, name)
    assert site["name"].endswith(f" -> {node} -> {operator}")
    assert (site["call"], site["node"], site["operator"]) == (None, node, operator)


def test_a_node_has_no_line_while_two_lines_are_in_backward(traced):
    sites = traced.device_at(traced.point("overlapped"))["live_sites"]
    (site,) = [site for site in sites if site["node"] == "CoshBackward0"]
    assert lines_in(site, "sites.py") == []


def test_a_custom_function_leads_with_its_own_line(traced):
    site = site_of(traced, "function")
    method = "Triple.backward" if sys.version_info >= (3, 11) else "sites.backward"
    assert site["name"].endswith("backward -> aten::mul") and site["node"] == method
    assert lines_in(site, "sites.py")[1] == traced.point("function's caller")["line"]


def test_a_recomputed_tensor_says_that_it_is_in_backward(traced):
    site = site_of(traced, "recomputed")
    assert site["name"].endswith(" block -> SinBackward0 -> aten::cos")


def test_pytorch_is_not_named_as_a_library(traced):
    point = traced.point("pinned")
    assert f"sites.py:{point['line']} pinned -> aten::pin_memory\n" in traced.job.text(
        "--at", "peak"
    )


def test_frees_under_the_collector_are_marked(traced):
    frees = [
        (e.size, bool(e.flags & BY_COLLECTOR)) for e in events_of(traced.job) if e.kind == FREE
    ]
    assert frees[-3:] == [(778 * 512, 0), (777 * 512, 1), (779 * 512, 0)]
