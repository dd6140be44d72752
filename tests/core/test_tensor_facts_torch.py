"""Shapes, dtypes, modules and uses, with PyTorch as the oracle."""

import re

import pytest
from support.harness import recorder_lines, sample, without_code
from support.tensor_facts import (
    assert_modules_match,
    assert_shapes_match,
    assert_uses_match,
    labelled_outputs,
)
from support.workloads import source_line

MODELS = ["plain_llama", "vit", "convnet", "adapters", "fsdp1", "fsdp2"]
OTHERS = ["autocast_copies", "library_cache", "own_cache", "handmade"]


@pytest.mark.parametrize("scene", MODELS)
def test_no_shape_or_dtype_is_wrong(run, scene):
    assert_shapes_match(labelled_outputs(run("facts.py", scene)))


@pytest.mark.parametrize("scene", MODELS)
def test_no_module_is_wrong_or_missing(run, scene):
    assert_modules_match(labelled_outputs(run("facts.py", scene)))


@pytest.mark.parametrize("scene", MODELS + OTHERS)
def test_uses_are_right_with_no_walk(run, scene):
    traced = run("facts.py", scene)
    points = [point for point in traced.points if "uses" in point]
    assert points
    for point in points:
        assert_uses_match(traced, point)


@pytest.mark.parametrize("scene", sample(["adapters", "fsdp2"], MODELS))
def test_uses_are_right_by_their_holders(run, scene):
    traced = run("facts.py", "with_dumps", scene)
    points = [point for point in traced.points if "uses" in point]
    assert points
    for point in points:
        assert traced.device_at(point)["live_holder_search"] == "complete"
        assert_uses_match(traced, point)


def test_an_oom_names_the_list_that_keeps_the_outputs(run):
    traced = run("facts.py", "kept_outputs")
    count = traced.point("failure")["kept"]
    line = source_line("facts.py", "self.outputs.append")
    rows = [" ".join(row.split()[2:]) for row in traced.job.text().splitlines()]
    assert (
        f"{count} x bfloat16[4,512,8000] held by self.outputs (list of {count}), attribute of "
        f"Hoarder; made at facts.py:{line} Hoarder.forward -> aten::to"
    ) in rows


@pytest.fixture
def failed(run):
    return run("facts.py", "varying_lengths")


def test_the_failed_request_has_its_shape_and_its_layer(failed):
    oom = failed.process["oom"]
    assert oom["requested_bytes"] == 2 * 8192 * 1408 * 2
    assert oom["shape"]["text"] == "bfloat16[16384,1408]"
    assert oom["label"]["module"] == "model.layers.2.mlp.up_proj"
    first, second = recorder_lines(failed.stderr)[:2]
    assert "asked for 44.00 MiB for bfloat16[16384,1408]," in first
    assert second.endswith(", in layer 3 of 4 (model.layers.2.mlp.up_proj)")
    (saved,) = failed.job.out.glob("*.oom.txt")
    assert saved.read_text() in without_code(failed.job.text())


def test_a_site_shows_the_dimension_that_varies(failed):
    """The three projections of an MLP are on one line, and so share their stack."""
    seen = failed.process["oom"]["shapes_seen"]
    assert (seen["least"], seen["most"]) == ([2 * 64, 512], [2 * 8192, 1408])
    table = failed.job.text().partition("SHAPES THAT VARY")[2]
    assert table.splitlines()[1].split()[0] == "bfloat16[128..16384,512..1408]"


def test_the_table_by_module_folds_repeated_layers(failed):
    """Two whole MLPs each keep four such tensors, and the third has got as far as two."""
    rows = {row["module"]: row for row in failed.process["oom"]["modules"]}
    mlp = rows["model.layers.*.mlp"]
    assert (mlp["kind"], mlp["layers"], mlp["model"]) == ("activations", 3, "LlamaForCausalLM")
    assert mlp["bytes"] >= (2 * 4 + 2) * failed.process["oom"]["requested_bytes"]
    assert re.search(r" activations of model\.layers\.\*\.mlp \(3 layers\)", failed.job.text())


def labels_kept(traced):
    point = traced.point("kept")
    segments = traced.device_at(point)["segments"]
    blocks = {
        int(block["address"], 16): block for segment in segments for block in segment["blocks"]
    }
    return [blocks[address].get("label", {}) for address in point["addresses"]]


def test_layers_of_two_classes_are_counted_together_and_ids_are_no_layers(run):
    labels = labels_kept(run("facts.py", "mixed_layers"))
    assert [(label["module"], label.get("layer"), label.get("layers")) for label in labels] == [
        *((f"layers.{i}", i, 8) for i in range(8)),
        *((f"stage.{8 + i}", i, 3) for i in range(3)),
        *((f"heads.{key}", None, None) for key in (482, 771, 902)),
    ]


def test_a_compiled_graph_goes_by_the_module_that_was_compiled(run):
    part, whole = labels_kept(run("facts.py", "compiled_layers"))
    assert (part["layer"], part["layers"], part["model"]) == (2, 3, "Sequential")
    assert whole["class"] == "Mixed"


def test_a_resize_that_fails_lends_its_shape_to_nothing(run):
    assert labels_kept(run("facts.py", "failed_resize")) == [{}]


def test_views_of_unlike_sizes_are_given_by_the_largest(run):
    assert "; a view of at most 1.00 MiB keeps each" in run("facts.py", "unlike_views").job.text()


def test_threads_that_fail_together_all_get_holders(run):
    job = run("facts.py", "failing_together").job
    saved = list(job.out.glob("*oom.txt"))
    assert len(saved) == 2
    for report in saved:
        assert "held by kept, local of failing_together" in report.read_text()


def test_a_request_of_terabytes_has_its_shape(run):
    oom = run("facts.py", "impossible").process["oom"]
    assert oom["shape"]["text"] == "float32[1000000,1000000,3]"


def test_the_async_backend_has_shapes_and_modules_too(run):
    traced = run("facts.py", "beside_the_cache", allocator="backend:cudaMallocAsync")
    point = traced.point("kept")
    rows = {row["module"]: row for row in traced.device_at(point)["live_modules"]}
    assert rows["Sequential.1"]["shape"]["most"] == point["shape"]
