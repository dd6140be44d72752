"""Under one line of the user's, the page tells a library's lines apart."""

from support.harness import cutrace
from support.site_stacks import ADAM, CALL, LINEAR, MAIN, MLP, TRAIN, UNDER, snapshot


def test_each_site_has_a_colour_a_row_and_its_callers(browser, tmp_path):
    ways = [[*LINEAR, *MLP, f"zoo/modeling_net.py:{n} Layer.forward", *CALL] for n in (80, 81)]
    path = snapshot(tmp_path, *([*way, TRAIN, MAIN] for way in [*ways, ADAM]))
    cutrace("report", path, "--html", tmp_path / "page.html")
    browser.open(tmp_path / "page.html")
    browser.click("#stacking button", "By line")
    names = ["modeling_net.py:46 Mlp.forward", "torch/optim/adam.py:3 Adam._init_group"]
    assert sorted(browser.texts("#sites .line td.wide")) == [name + UNDER for name in names]
    assert {name + UNDER for name in names} <= set(browser.texts("#timeline li"))
    colours = browser.each("#sites .line .meter span", "getComputedStyle(e).backgroundColor")
    assert len(set(colours)) == 2

    browser.click("#sites .line", "Mlp.forward")
    callers = [f"→ Linear.forward, called from modeling_net.py:{line}" for line in (81, 80)]
    assert browser.texts("#sites .site td.wide") == callers
    browser.click("#sites .site", ":81")
    assert "Layer.forward" in browser.text("#sites .stack")
    assert "_call_impl" not in browser.text("#sites .stack")
    browser.click("#sites .frames button")
    assert "_call_impl" in browser.text("#sites .stack")
    for mode in "Brief", "Python":
        browser.click("#frames button", mode)
        boxes = " ".join(browser.texts("#flame div"))
        assert "Mlp.forward" in boxes and "_call_impl" not in boxes
