"""Each block is named by the user's line, its operator and its backward node."""

from matrix.release import assert_quiet, python_stack, site_of_size
from support.harness import MIB


def test_forward_and_backward_sites(run, usage_hook):
    traced = run("sites.py", "step")
    sites = traced.device_at(traced.point("point"))["live_sites"]

    output = site_of_size(sites, 14 * MIB)
    assert python_stack(output) == traced.point("forward")["stack"]
    assert (output["operator"], output["node"]) == ("aten::mm", None)

    weight = site_of_size([site for site in sites if not site["node"]], 12 * MIB)
    assert python_stack(weight) == traced.point("weight")["stack"]
    assert weight["operator"] == "aten::ones"

    gradient = site_of_size([site for site in sites if site["node"]], 12 * MIB)
    backward = traced.point("backward")["stack"]
    assert (gradient["operator"], gradient["node"]) == ("aten::mm", "MmBackward0")
    assert python_stack(gradient)[-len(backward) :] == backward
    assert gradient["user_frame"]["line"] == backward[0][2]


def test_autograd_behaves_as_untraced(run):
    assert_quiet(run("sites.py", "gradient_modes"))
