"""Under a trainer or generate(), a site is the library's line that its source says it should be."""

import pytest
from support.workloads import lines_in, total

SCENES = "trainer generation encoder two_models compiled"


@pytest.fixture
def traced(run):
    return run("library_sites.py", *SCENES.split())


def sites_at(traced, point, file, line):
    return [
        site
        for site in traced.device_at(point)["live_sites"]
        if site["site_frame"]["file"].endswith(file) and site["site_frame"]["line"] == line
    ]


def names(sites, point):
    """Less the context, which must be the program's line."""
    context = f", under library_sites.py:{point['under']}"
    assert all(site["name"].endswith(context) for site in sites)
    assert {site["user_frame"]["line"] for site in sites} == {point["under"]}
    return {site["name"].removesuffix(context) for site in sites}


def test_a_trainers_activations_are_the_models_and_the_losss(traced):
    point = traced.point("forward")
    sites = sites_at(traced, point, "modeling_llama.py", point["mlp"])
    assert total(sites) == 3 * 4 * point["wide"]  # gate, silu, up and their product, in each layer
    steps = ["Linear.forward -> aten::linear", "SiLUActivation.forward -> aten::silu", "aten::mul"]
    place = f"modeling_llama.py:{point['mlp']} LlamaMLP.forward"
    assert names(sites, point) == {f"{place} -> {step}" for step in steps}
    assert {site["call"] for site in sites} == {"Trainer.train"}
    (name,) = names(sites_at(traced, point, "loss_utils.py", point["loss"]), point)
    assert name.startswith(f"loss_utils.py:{point['loss']} fixed_cross_entropy -> ")


def test_a_trainers_gradients_have_their_node_and_its_state_is_the_optimizers(traced):
    point = traced.point("stepped")
    sites = sites_at(traced, point, "trainer.py", point["backward"])
    place = f"transformers/trainer.py:{point['backward']} Trainer.training_step"
    assert f"{place} -> MmBackward0 -> aten::mm" in names(sites, point)
    sites = sites_at(traced, point, "adam.py", point["state"])
    place = f"torch/optim/adam.py:{point['state']} Adam._init_group"
    assert names(sites, point) == {f"{place} -> aten::zeros_like"}
    assert 0 <= total(sites) - point["weights"] < 512 * sum(site["blocks"] for site in sites)


def test_the_cache_of_generate_has_its_own_line(traced):
    point = traced.point("generated")
    sites = sites_at(traced, point, "cache_utils.py", point["keys"])
    place = f"cache_utils.py:{point['keys']} DynamicLayer.update"
    assert (names(sites, point), total(sites)) == ({f"{place} -> aten::cat"}, point["size"])


def test_pytorchs_own_transformer_is_a_model(traced):
    point = traced.point("encoded")
    place = f"torch/nn/modules/transformer.py:{point['wide']} TransformerEncoderLayer._ff_block"
    sites = sites_at(traced, point, "transformer.py", point["wide"])
    assert f"{place} -> torch.nn.functional.relu" in names(sites, point)


def test_two_models_of_one_class_have_their_callers(traced):
    point = traced.point("both")
    sites = sites_at(traced, point, "library_sites.py", point["line"])
    assert {s["name"] for s in sites} == {
        f"library_sites.py:{point['line']} Net.forward -> aten::exp"
    }
    assert {str(f["line"]): s["bytes"] for s in sites for f in s["callers"]} == point["callers"]


@pytest.mark.parametrize(("backend", "operator"), [("eager", "matmul"), ("aot_eager", "mm")])
def test_compiled_code_has_its_function_and_its_operator(traced, backend, operator):
    point = traced.point(backend)
    sites = traced.device_at(point)["live_sites"]
    (site,) = [s for s in sites if "compiled code" in s["name"] and s["bytes"] == point["size"]]
    assert site["name"].endswith(f" formula -> compiled code -> aten::{operator}")
    assert lines_in(site, "library_sites.py")[-2] == point["caller"]
