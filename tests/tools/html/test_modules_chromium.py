"""The module tree, the holders and the search, on written traces whose tensors are 1 MiB each."""

import pytest
from support import format_writer as forge
from support.harness import MIB, ROOT
from support.labelled import (
    ATTRIBUTE,
    BEGAN,
    BFLOAT16,
    FLOAT32,
    LOCAL,
    LOSS,
    OF_DUMP,
    OF_FAILURE,
    OUTPUTS,
    PARAMETER,
    WALK,
    Scene,
    failed_step,
)
from tools.html.pages import open_all, show, tip, tree

MARKUP = "<img src=x onerror=alert(1)></script>"
LAYERS = 32
OUT_OF_TIME, SEARCH_IS_OFF, TOO_MANY = 4, 7, 8


def network():
    """Each layer has a tensor from its `attn` and two from `mlp.up`, and layer 3 one of its own.
    `lm_head` has two, and five weights are from no module."""
    scene, places = Scene(), iter(range(1000))
    hidden = scene.label(shape=[4, 2048, 64], dtype=BFLOAT16)
    wide = scene.label(shape=[64, 2048], dtype=FLOAT32)
    holders = {}
    for part in "up", "up", "up", "down", "down":
        scene.tensor(place := next(places), scene.label(shape=[512, 512], dtype=FLOAT32))
        holders[place] = scene.label(holder=LOCAL, path=f"net.{part}.weight", role=PARAMETER)
    for n in range(LAYERS):
        within = {"model": "Net", "repeats": 4, "layer": n, "layers": LAYERS}
        up = scene.label(module=f"model.layers.{n}.mlp.up", class_="Linear", **within)
        scene.tensor(next(places), hidden, scene.label(module=f"model.layers.{n}.attn", **within))
        scene.tensor(next(places), wide, up)
        scene.tensor(next(places), wide, up)
        if n == 3:
            scene.tensor(next(places), hidden, scene.label(module="model.layers.3", **within))
    head = scene.label(module="lm_head", model="Net")
    kept = scene.label(holder=ATTRIBUTE, path="self.kept[*]", owner="Net")
    for _ in range(2):
        scene.tensor(place := next(places), scene.label(shape=[4, 2048], dtype=FLOAT32), head)
        holders[place] = kept
    scene.fail()
    scene.walk(OF_FAILURE, holders)
    return scene


ALLOCATED = 5 + 3 * LAYERS + 1 + 2


@pytest.fixture(scope="module")
def network_trace(tmp_path_factory):
    return network().save(tmp_path_factory.mktemp("network"))


@pytest.fixture
def page(browser, network_trace):
    show(browser, network_trace)
    return browser


def in_mib(rows):
    return [(name, size / MIB) for name, size in rows]


def whole(rows):
    return sum(size for name, size in rows if not name.startswith(" ")) / MIB


def test_repeated_layers_are_one_row_that_opens_to_their_parts(page):
    assert in_mib(tree(page, "modules"))[:7] == [
        ("Net", 99),
        ("  model.layers.* 32 layers", 97),
        ("    mlp.up", 64),
        ("    attn", 32),
        ("    its own code", 1),
        ("  lm_head", 2),
        ("No module", 5),
    ]
    box = page.box("#modules tr", "mlp.up")
    page.hover(box["x"] + 50, box["y"] + 5)
    assert tip(page)["Net.model.layers.*.mlp.up (Linear)"] == "64.00 MiB"
    page.click("#modules tr", "model.layers")
    assert [name for name, _ in tree(page, "modules")][1:3] == [
        "  model.layers.* 32 layers",
        "  lm_head",
    ]
    page.press("Enter")
    assert ("    attn", 32 * MIB) in tree(page, "modules")


def test_each_layer_can_have_a_row_and_the_parts_add_up(page):
    page.click("#layers")
    rows = in_mib(tree(page, "modules"))
    assert rows[1] == ("  model.layers", 97) and ("    3", 4) in rows
    assert ("    24 more", 24 * 3) in rows
    page.click("#modules tr", "24 more")
    layers = [row for row in in_mib(tree(page, "modules")) if row[0].strip().isdigit()]
    assert layers == [(f"    {n}", 3 + (n == 3)) for n in range(LAYERS)]
    assert whole(tree(page, "modules")) == ALLOCATED


def test_two_models_with_the_same_paths_stay_apart(browser, tmp_path):
    scene = Scene()
    for place, model in enumerate(["Teacher", "Teacher", "Student"]):
        scene.tensor(place, module=scene.label(module="head", model=model))
    scene.tensor(3, module=scene.label(class_="Teacher"))
    show(browser, scene.save(tmp_path))
    assert in_mib(tree(browser, "modules")) == [
        ("Teacher", 3),
        ("  head", 2),
        ("  its own code", 1),
        ("Student", 1),
        ("  head", 1),
    ]


def test_a_models_own_tensors_are_one_row_of_the_holders(page):
    assert page.text("#holders-note").startswith("From the search at this OOM.")
    open_all(page, "holders")
    assert in_mib(tree(page, "holders")) == [
        ("no holder found", 97),
        ("weights 5 blocks", 5),
        ("  net.up.weight", 3),
        ("  net.down.weight", 2),
        ("held by self.kept[*], attribute of Net", 2),
    ]
    assert "2 x float32[4,2048], made at train.py:1 step" in page.texts("#holders .remark")


def test_holders_from_another_time_say_so(browser, tmp_path):
    show(browser, failed_step().save(tmp_path))
    freed = "freed before the error reached Python, as an operator's temporaries are"
    assert dict(in_mib(tree(browser, "holders"))) == {
        OUTPUTS: 1,
        LOSS: 1,
        "no holder found": 1,
        freed: 1,
    }
    # The search begins with the 10th event, and the 15th is the last.
    browser.click("#go-end")
    note = browser.text("#holders-note")
    assert note.startswith("From the search at 0.010000 s, 5.0 ms before this moment.")
    later = {LOSS: 1, "no holder found": 1, "made after the search": 1}
    assert dict(in_mib(tree(browser, "holders"))) == later
    show(browser, tmp_path / "labelled.cutrace", "--at=2500us")
    assert "7.5 ms after this moment" in browser.text("#holders-note")
    assert tree(browser, "holders") == [("freed before the search", MIB)]


def test_an_oom_has_its_own_search_though_another_is_nearer(browser, tmp_path):
    scene = Scene()
    scene.tensor(0)
    scene.walk(OF_DUMP, {0: scene.label(holder=LOCAL, path="dumped", owner="step")})
    scene.fail()
    scene.time += 10**5
    scene.walk(OF_FAILURE, {0: scene.label(holder=LOCAL, path="failed", owner="step")})
    show(browser, scene.save(tmp_path))
    assert tree(browser, "holders") == [("held by failed, local of step", MIB)]


def test_it_says_when_a_search_was_cut_short_or_an_oom_had_none(browser, tmp_path):
    scene = Scene()
    scene.tensor(0)
    scene.fail()
    for state in BEGAN, OUT_OF_TIME:
        scene.add(WALK, address=OF_FAILURE, a=state)
    scene.time += 10**7
    scene.tensor(1)
    scene.fail()
    scene.add(WALK, address=OF_FAILURE, a=TOO_MANY)
    show(browser, scene.save(tmp_path))
    note = browser.text("#holders-note")
    assert "10.0 s before this moment" in note and "This OOM has none of its own" in note
    assert dict(tree(browser, "holders")) == {"no holder found": MIB, "made after the search": MIB}
    browser.click("#go-oom")
    note = browser.text("#holders-note")
    assert note.startswith("From the search at this OOM.") and "at its deadline" in note


@pytest.mark.parametrize(
    ("is_off", "reason"), [(True, "CUTRACE_OFF turned"), (False, "no search for holders")]
)
def test_without_holders_it_says_why(browser, tmp_path, is_off, reason):
    scene = Scene()
    scene.tensor(0)
    if is_off:
        scene.fail()
        scene.add(WALK, address=OF_FAILURE, a=SEARCH_IS_OFF)
    show(browser, scene.save(tmp_path))
    assert reason in browser.text("#holders-note") and not tree(browser, "holders")
    assert browser.each("#modules-card", "e.hidden") == [True]


def test_a_snapshot_has_no_holders(browser, tmp_path):
    show(browser, ROOT / "tests/fixtures/snapshots/2.16-graph.pickle", folder=tmp_path)
    assert browser.text("#holders-note") == "A PyTorch snapshot has no holders."


# What people type, and the MiB that it must find.
SEARCHES = {
    "[4, 2048]": LAYERS + 1 + 2,
    "4,2048": LAYERS + 1 + 2,
    "(4, 2048, 64)": LAYERS + 1,
    "4x2048": LAYERS + 1 + 2,
    "torch.Size([64, 2048])": 2 * LAYERS,
    "float32[4,2048]": 2,
    "bfloat16[4,2048]": 0,
    "2 x float32[4..64,2048]": 2 * LAYERS + 2,
    "*,2048,*": LAYERS + 1,
    "2048,4": 0,
    "204": 0,
    "512": 5,
    "torch.bfloat16": LAYERS + 1,
    "bf16": LAYERS + 1,
    "float16": 0,
    "layers.3.mlp": 2,
    "layers.3": 4,
    "model.layers[30].attn": 1,
    "layers.*.mlp": 2 * LAYERS,
    "LM_HEAD": 2,
    "Linear": 2 * LAYERS,
    "self.kept": 2,
    "down.weight": 2,
    "train.py:1": ALLOCATED,
    "[,": 0,
    "(\\": 0,
}


def test_search_finds_the_same_bytes_in_every_view(page):
    for text, mib in SEARCHES.items():
        page.type("#search", text)
        size = f"{mib}.00 MiB" if mib else "0 B"
        assert page.text("#matches").startswith(f"{size} in {mib} block"), text
        assert whole(tree(page, "modules")) == whole(tree(page, "holders")) == mib, text
        assert [row[2] for row in page.table("#sites .line")] == [size] * bool(mib), text
        assert page.texts("#flame div")[:1] == [f"all that matches · {size}"] * bool(mib), text
        assert len(page.texts("#segments canvas")) == bool(mib), text


@pytest.mark.parametrize("text", ["layers.3", "self.kept"])
def test_the_timeline_has_the_matching_bytes(page, text):
    page.type("#search", text)
    box = page.box("#chart")
    page.hover(box["right"] - 25, box["y"] + 100)
    assert tip(page)["matches"] == f"{SEARCHES[text]}.00 MiB"


def test_names_stay_text(browser, tmp_path):
    scene = Scene()
    scene.events += forge.python_site(2, f"/w/{MARKUP}.py", MARKUP)
    scene.tensor(0, module=scene.label(module=MARKUP, model="__proto__", class_=MARKUP), stack=2)
    scene.tensor(1)
    scene.fail()
    labels = [scene.label(holder=LOCAL, path=MARKUP, role=role) for role in (0, PARAMETER)]
    scene.walk(OF_FAILURE, dict(enumerate(labels)))
    show(browser, scene.save(tmp_path))
    open_all(browser, "holders")
    assert tree(browser, "modules")[:2] == [("__proto__", MIB), (f"  {MARKUP}", MIB)]
    assert {f"held by {MARKUP}", f"  {MARKUP}"} <= dict(tree(browser, "holders")).keys()
    browser.click("#stacking button", "By module")
    browser.type("#search", MARKUP)
    assert browser.text("#matches") == "2.00 MiB in 2 blocks"
    box = browser.box("#modules tr", MARKUP)
    browser.hover(box["x"] + 50, box["y"] + 5)
    assert MARKUP in browser.text("#tip") and MARKUP in browser.text("#legend")
    assert not browser.texts("img")
