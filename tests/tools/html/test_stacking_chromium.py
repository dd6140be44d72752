"""The timeline by use, module and line, on a recorded Trainer job and on PyTorch's facts of it."""

import html
import json
import tarfile

import pytest
from support.harness import MIB, ROOT, cutrace
from support.labelled import failed_step
from tools.html.pages import figures, show, tell, tip, tree, write_page

TRAINER = ROOT / "tests/recorded/causes/trainer.adamw.tar.xz"
with tarfile.open(TRAINER) as archive:
    FACTS = json.load(archive.extractfile("facts-0.json"))
WEIGHTS = FACTS["by_line"]["pretrained.py:12"]
WORKSPACE = 32 * MIB  # what PyTorch keeps for cuBLAS in the thread of the forward pass
IN_FORWARD = FACTS["by_function"]["modeling_llama.forward"] - WORKSPACE
UNITS = {"B": 1, "KiB": 1 << 10, "MiB": MIB, "GiB": 1 << 30}


@pytest.fixture(scope="module")
def trainer_page(tmp_path_factory):
    path = tmp_path_factory.mktemp("trainer") / "page.html"
    cutrace("report", TRAINER, "--html", path)
    return path


@pytest.fixture
def page(browser, trainer_page):
    browser.open(trainer_page)
    browser.click("#zoom-reset")
    return browser


def bands_after_the_oom(page):
    """The bytes of each band, as the pointer reads them while the search for holders runs."""
    box = page.box("#chart")
    page.hover(box["x"] + 0.7 * box["width"], box["y"] + 100)
    shown = tip(page)
    sizes = {name: shown[name].split() for name in page.texts("#legend li") if name in shown}
    return {name: float(number) * UNITS[unit] for name, (number, unit) in sizes.items()}


def swatches(page, legend):
    pairs = page.each(
        f"{legend} li:has(i)",
        "[e.lastChild.textContent.trim(), getComputedStyle(e.firstChild).backgroundColor]",
    )
    return dict(pairs)


def test_it_opens_by_use_in_the_colours_of_the_verdict(page):
    assert page.texts("#stacking [aria-pressed=true]") == ["By use"]
    bar, legend = swatches(page, "#balance"), swatches(page, "#legend")
    uses = ["weights", "gradients", "optimizer state", "activations"]
    assert [legend[use] for use in uses] == [bar[use] for use in uses]
    assert len(set(bar.values())) == len(bar)
    # AdamW keeps two tensors for each weight, and a step count that is on the host.
    expected = {"weights": WEIGHTS, "gradients": WEIGHTS, "optimizer state": 2 * WEIGHTS}
    bands = bands_after_the_oom(page)
    assert {use: bands[use] for use in expected} == pytest.approx(expected, rel=1e-3)
    assert sum(bands.values()) == pytest.approx(FACTS["allocated"], rel=2e-3)


def test_the_chart_is_painted_in_those_colours(page):
    color = swatches(page, "#legend")["activations"]
    pixel = page.run(
        "[...chart.getContext('2d').getImageData(0.7 * chart.width, chart.height / 2, 1, 1).data]"
    )
    assert color == "rgb({}, {}, {})".format(*pixel)


@pytest.mark.parametrize(
    ("button", "band"),
    [("By module", "model.layers.*.self_attn"), ("By line", "sdpa_attention_forward")],
)
def test_the_other_stackings_add_up_too(page, button, band):
    page.click("#stacking button", button)
    bands = bands_after_the_oom(page)
    assert sum(bands.values()) == pytest.approx(FACTS["allocated"], rel=5e-3)
    (size,) = [size for name, size in bands.items() if band in name]
    attention = FACTS["by_function"]["sdpa_attention.sdpa_attention_forward"]
    assert size > attention if button == "By module" else size == pytest.approx(attention, rel=5e-3)


def test_the_modules_and_the_holders_add_up_to_pytorchs_counter(page):
    page.click("#modules tr", "No module")
    modules, holders = dict(tree(page, "modules")), dict(tree(page, "holders"))
    for rows in tree(page, "modules"), tree(page, "holders"):
        assert sum(size for name, size in rows if name[0] != " ") == FACTS["allocated"]
    assert modules["LlamaForCausalLM"] == IN_FORWARD
    rotary_buffers = 2 * 512
    assert modules["  weights"] == holders["weights 30 blocks"] == WEIGHTS - rotary_buffers


def test_it_opens_on_what_led_to_the_oom(browser, trainer_page):
    """This job spent half of its trace in dying."""
    browser.open(trainer_page)
    box = browser.box("#chart")
    browser.hover(box["x"] + 0.7 * box["width"], box["y"] + 100)
    number, unit = tip(browser)["allocated"].split()
    assert float(number) * UNITS[unit] < FACTS["allocated"] / 4


def test_accumulated_passes_are_not_called_steps(page):
    assert page.text("#moment-title").endswith(", micro-batch 14")  # long_at counts from 0


def test_without_a_model_it_opens_by_line(browser, job):
    tell(job, "leak")
    browser.open(write_page(job))
    assert browser.texts("#stacking [aria-pressed=true]") == ["By line"]
    assert "By module" not in browser.texts("#stacking button:not([hidden])")
    assert browser.texts("#legend code")


def test_the_legend_by_module_has_a_band_for_what_no_module_made(browser, tmp_path):
    show(browser, failed_step().save(tmp_path))
    browser.click("#stacking button", "By module")
    names = {"no module", "model.layers.*.mlp", "lm_head", "Net"}
    assert set(browser.texts("#legend li")) == names


def test_it_works_in_a_notebooks_sandboxed_frame(browser, trainer_page, tmp_path):
    notebook = tmp_path / "notebook.html"
    notebook.write_text(
        '<body data-state="ready" style="margin: 0"><iframe sandbox="allow-scripts" '
        f'width="900" height="800" srcdoc="{html.escape(trainer_page.read_text())}"></iframe>'
    )
    browser.open(notebook)
    with browser.inside_frame():
        assert browser.until("document.body.dataset.state") == "ready"
        assert browser.run("origin") == "null"
        assert figures(browser)["Allocated"] == FACTS["allocated"]
        browser.click("#stacking button", "By module")
        browser.click("#theme")
        browser.type("#search", "sdpa_attention_forward")
        attention = FACTS["by_function"]["sdpa_attention.sdpa_attention_forward"]
        assert tree(browser, "modules")[0] == ("LlamaForCausalLM", attention)
        assert len(set(browser.each("#figures div", "e.offsetTop"))) == 1
        for part in "html", "#moment .scroll":
            assert all(browser.each(part, "e.scrollWidth <= e.clientWidth"))
