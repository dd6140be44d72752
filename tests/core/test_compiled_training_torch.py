"""Steps, uses and sites under torch.compile, against the tensors that PyTorch itself lists."""

import pytest
from support.harness import sample


@pytest.fixture(scope="module", params=sample(["aot_eager"], ["aot_eager", "inductor", "graphs"]))
def training(run, request, tmp_path_factory):
    cache = tmp_path_factory.mktemp("cache")
    caches = {"TORCHINDUCTOR_CACHE_DIR": cache / "inductor", "TRITON_HOME": cache}
    result = run("compiled_training.py", request.param, TORCHINDUCTOR_COMPILE_THREADS=1, **caches)
    result.way = request.param
    return result


def test_each_backward_pass_is_a_step(training):
    steps = training.process["devices"][0]["inferred_steps"]
    assert (steps["kind"], steps["count"]) == ("training", training.point("end")["steps"])


def test_uses_are_pytorchs_own_sizes(training):
    end, forward = training.point("end"), training.point("forward4")
    uses = training.device_at(end)["live_uses"]
    assert (uses["weights"], uses["optimizer_state"]) == (end["weights"], end["optimizer_state"])
    if training.way != "graphs":  # whose tensors lie in a pool that the allocator counts as idle
        assert uses["gradients"] == end["gradients"]
        assert training.device_at(forward)["live_uses"]["activations"] == forward["activations"]


def test_sites_lead_with_the_programs_lines(training):
    sites = [
        site
        for name in ("forward0", "end")
        for site in training.device_at(training.point(name))["live_sites"]
    ]
    assert {site["user_frame"]["file"].rpartition("/")[2] for site in sites} == {
        "compiled_training.py"
    }
    names = " ".join(site["name"] for site in sites)
    assert "<module> -> compiled code" in names
    assert "<module> -> CompiledFunctionBackward" in names or training.way == "graphs"
    assert "_functorch" not in names


def test_sites_have_their_operators(training):
    sites = training.device_at(training.point("forward0"))["live_sites"]
    found = {name for site in sites for name in (site["operator"], *site["fused_operators"])}
    assert {"aten::addmm", "aten::gelu"} <= found
