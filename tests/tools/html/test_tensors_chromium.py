"""Shapes, modules and holders in the page, on written traces."""

import random
import subprocess

from support import format_writer as forge
from support.bundling import bundle
from support.harness import BUILD, MIB
from support.labelled import (
    BFLOAT16,
    FLOAT32,
    HIDDEN,
    LOCAL,
    LOGITS,
    MLP,
    OF_DUMP,
    OF_FAILURE,
    OUTPUTS,
    PARAMETER,
    Scene,
    failed_step,
)
from tools.html.pages import show

KV_CACHE = 5
MARKUP = "<img src=x onerror=alert(1)></script>"


def with_sites(*functions):
    """Stack 2 is in the first function, and so on."""
    scene = Scene()
    for number, function in enumerate(functions, 2):
        scene.events += forge.python_site(number, "/w/train.py", function)
    return scene


def counts(browser):
    """The count and the shape of each line, by its function."""
    names = browser.texts("#sites .line .wide > code:first-of-type")
    rows = browser.table("#sites .line")
    return {
        name.split()[1]: f"{row[3]} {row[4]}".strip() for name, row in zip(names, rows, strict=True)
    }


def first_block(browser):
    """What the map says of the block at the segment's start."""
    # It is narrower than a pixel, so a pointer could not hit it.
    browser.run("document.querySelector('#segments canvas').onclick({offsetX: 0, offsetY: 0})")
    return browser.texts("#piece > p")


def test_the_verdict_has_the_requests_shape_and_place(browser, tmp_path):
    scene = Scene()
    scene.tensor(0)
    layer = scene.label(module="model.layers.13.mlp", repeats=4, layer=13, layers=16)
    scene.fail(scene.label(shape=[2, 4096, 151936], dtype=FLOAT32), layer)
    show(browser, scene.save(tmp_path))
    lead = browser.text("#verdict .lead")
    assert f"for {LOGITS}, " in lead
    assert lead.endswith("in layer 14 of 16 (model.layers.13.mlp), at train.py:1 step")


def test_a_line_has_the_shape_that_all_or_nearly_all_its_bytes_have(browser, tmp_path):
    lines = {
        "alike": [(FLOAT32, [2, 8]), (FLOAT32, [2, 8])],
        "ragged": [(BFLOAT16, [4, 512, 9]), (BFLOAT16, [4, 128, 9]), (BFLOAT16, [4, 2048, 9])],
        "scalar": [(FLOAT32, [])],
        "vast": [(FLOAT32, [2**53 + 1]), (FLOAT32, [2**53])],
        "dtypes": [(FLOAT32, [8]), (BFLOAT16, [8])],
        "ranks": [(FLOAT32, [8]), (FLOAT32, [8, 1])],
        "mostly": [(FLOAT32, [8])] * 9 + [None],
        "partly": [(FLOAT32, [8]), None, (FLOAT32, [8])],
    }
    scene, place = with_sites(*lines), 0
    for stack, tensors in enumerate(lines.values(), 2):
        for tensor in tensors:
            label = scene.label(dtype=tensor[0], shape=tensor[1]) if tensor else 0
            scene.tensor(place := place + 1, label, stack=stack)
    scene.free(place - 1)
    scene.free(5)
    show(browser, scene.save(tmp_path), "--at=peak")
    at_peak = {
        "alike": "2 x float32[2,8]",
        "ragged": "3 x bfloat16[4,128..2048,9]",
        "scalar": "1 x float32[]",
        "vast": f"2 x float32[{2**53}..{2**53 + 1}]",
        "dtypes": "2",
        "ranks": "2",
        "mostly": "10 mostly float32[8]",
        "partly": "3",
    }
    assert counts(browser) == at_peak
    browser.click("#go-end")
    later = {"ragged": "2 x bfloat16[4,128..512,9]", "partly": "2 x float32[8]"}
    assert counts(browser) == at_peak | later


def test_bytes_of_no_known_block_leave_a_row_without_a_shape(browser, tmp_path):
    scene = Scene()
    label = scene.label(shape=[8], dtype=FLOAT32)
    scene.tensor(0, label, stack=0)
    scene.live += MIB
    scene.tensor(1, label)
    show(browser, scene.save(tmp_path), "--at=end")
    assert counts(browser) == {"site)": "1", "step": "1 x float32[8]"}


def test_a_trace_with_no_labels_has_no_column_for_them(browser, tmp_path):
    scene = Scene()
    scene.tensor(0)
    scene.fail()
    show(browser, scene.save(tmp_path))
    assert browser.texts("#sites th") == ["Allocated at", "", "Size", "Blocks", "Oldest"]
    assert first_block(browser)[1:-1] == ["train.py:1 step"]


def test_a_block_has_its_shape_its_module_and_the_holder_found_for_it(browser, tmp_path):
    path = failed_step().save(tmp_path)
    show(browser, path)
    tensor, _, holder = first_block(browser)[1:-1]
    assert tensor == f"{HIDDEN}, made in layer 4 of 8 ({MLP})"
    assert holder.startswith(f"{OUTPUTS} (found at ")
    # An earlier tensor had the same address.
    show(browser, path, "--at=2500us")
    assert first_block(browser)[1:-1] == [f"{LOGITS}, made in lm_head", "train.py:1 step"]


def test_of_several_searches_the_nearest_gives_the_holder(browser, tmp_path):
    scene = Scene()
    scene.tensor(0)
    scene.tensor(1)
    scene.walk(OF_DUMP, {0: scene.label(holder=LOCAL, path="early", owner="step")})
    scene.free(1)
    scene.time += 10**6
    scene.walk(OF_DUMP, {0: scene.label(holder=LOCAL, path="late", owner="step")})
    path = scene.save(tmp_path)
    show(browser, path, "--at=peak")
    assert "held by early, local of step" in first_block(browser)[-2]
    browser.click("#go-end")
    assert "held by late, local of step" in first_block(browser)[-2]


def generation():
    """Five weights, three tensors of a KV cache and two others."""
    scene = Scene()
    shape = scene.label(shape=[1024, 32, 44, 128], dtype=BFLOAT16)
    for place in range(10):
        scene.tensor(place, shape)
    scene.fail()
    paths = [(f"model.part{n}.weight", PARAMETER) for n in range(5)] + [("keys", KV_CACHE)] * 3
    labels = {pair: scene.label(holder=LOCAL, path=pair[0], role=pair[1]) for pair in set(paths)}
    scene.walk(OF_FAILURE, dict(enumerate(labels[pair] for pair in paths)))
    return scene


def test_the_bar_takes_a_kv_cache_out_of_its_use(browser, tmp_path):
    show(browser, generation().save(tmp_path))
    legend = browser.texts("#balance li")
    assert legend[:3] == ["5.00 MiB weights", "2.00 MiB other tensors", "3.00 MiB KV cache"]
    assert legend[-1] == "A use is inferred where no holder tells it."


def test_holders_are_indented_and_shapes_whole_at_any_width(browser, tmp_path):
    path = generation().save(tmp_path)
    words = "(r => (r.selectNodeContents(e), [...r.getClientRects()].map(b => b.x)))(new Range())"
    for width in 1280, 400:
        show(browser, path, width=width)
        browser.click("#section-holders summary")
        rows = browser.table("#section-holders tr")
        assert rows[0] == ["5.00 MiB", "5 blocks", "weights"] and rows[4][2] == "2 more"
        assert browser.each("#section-holders tr", "e.className")[:6] == ["", *["part"] * 4, ""]
        assert {len(lines) for lines in browser.each("#section-holders .tight", words)} == {1}
        starts = [
            lines[0]
            for lines in browser.each(
                f"#section-holders td:{'last' if width > 700 else 'first'}-child", words
            )
        ]
        assert starts[1] > starts[0] + 10
        for part in "html", "#section-holders .scroll":
            assert browser.each(part, "e.scrollWidth <= e.clientWidth") == [True]
        assert browser.run("document.querySelector('#sites').innerText").count("bfloat16[") == 1


def test_names_stay_text(browser, tmp_path):
    scene = Scene()
    module = scene.label(module=MARKUP)
    scene.tensor(0, scene.label(shape=[8], dtype=FLOAT32), module)
    scene.tensor(1, label=(1 << 24) - 1, module=(1 << 32) - 1)
    scene.fail(module=module)
    scene.walk(OF_FAILURE, {0: scene.label(holder=LOCAL, path=MARKUP)})
    show(browser, scene.save(tmp_path))
    assert sum(MARKUP in line for line in first_block(browser)) == 2
    for part in "#verdict .lead", "#section-modules", "#section-holders":
        assert MARKUP in browser.text(part)
    assert not browser.texts("img")


def test_of_too_many_shapes_the_largest_blocks_keep_theirs(browser, tmp_path):
    scene = with_sites("many")
    for place in range(1, 6000):
        scene.tensor(place, scene.label(shape=[place, 3], dtype=FLOAT32), stack=2)
    scene.live += 2 * MIB
    last = {"address": scene.events[-1].address + MIB, "size": 2 * MIB, "b": scene.events[-1].b}
    scene.add(
        forge.TENSOR, stack=1, label=scene.label(shape=[7], dtype=FLOAT32), a=scene.live, **last
    )
    path = scene.save(tmp_path)
    show(browser, path)
    assert counts(browser) == {"many": "5,999 x float32[1..5999,3]", "step": "1 x float32[7]"}
    small = subprocess.check_output([BUILD / "page/sized", path, "500000"])
    assert len(small) <= 500_000
    (tmp_path / "small.html").write_bytes(small)
    browser.open(tmp_path / "small.html")
    assert counts(browser) == {"many": "5,999", "step": "1 x float32[7]"}
    assert "no room for the shapes" in browser.text("#moment-note")


def test_blocks_from_a_checkpoint_keep_their_shapes_and_holders(browser, tmp_path):
    chance = random.Random(0)
    noise = [forge.event(forge.SAMPLE, a=chance.getrandbits(63), time=10**6) for _ in range(8000)]
    path, printed = bundle(generation().save(tmp_path, *[noise] * 20), "--max-size=1M")
    assert "old events dropped" in printed
    show(browser, path, "--at=end")
    assert counts(browser) == {"step": "10 x bfloat16[1024,32,44,128]"}
    assert "held by model.part0.weight" in first_block(browser)[-2]
