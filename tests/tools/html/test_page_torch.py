"""The page's figures and segments equal PyTorch's own."""

import pytest
from support.harness import moment, sample
from support.workloads import SHUFFLES, each_allocator, sizes
from tools.html.browser import Browser
from tools.html.pages import figures, write_page


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    browser = Browser(tmp_path_factory.mktemp("chromium"))
    yield browser
    browser.close()


@each_allocator
def test_a_moment_equals_pytorchs_snapshot(run, browser, allocator):
    traced = run("allocator.py", *SHUFFLES, "many_streams", "threads", allocator=allocator)
    with_pending = [point for point in traced.points if sizes(point, "pending")]
    emptied = [point for point in traced.points if point.get("left_idle")]
    count = sample(1, 10)
    assert with_pending and emptied
    for point in with_pending[:count] + emptied[:count]:
        browser.open(write_page(traced.job, "--at", moment(traced.process, point["time"])))
        shown = figures(browser)
        assert (shown["Allocated"], shown["Reserved"]) == (point["allocated"], point["reserved"])
        assert shown["Largest hole"] == max(sizes(point, "idle"), default=0)
        assert shown.get("Pending", 0) == sum(sizes(point, "pending"))

        while not browser.each("#more-segments", "e.hidden")[0]:
            browser.click("#more-segments")
        addresses = browser.each("#segments tr[title]", "Number(e.title)")
        assert sorted(addresses) == [segment["address"] for segment in point["segments"]]
        stranded = sum(browser.each("#segments td:first-child", "parseInt(e.title)"))
        expected = point.get("left_idle") if allocator else point["inactive_split"]
        assert stranded == shown["Stranded"] and expected in (stranded, None)
        assert not browser.complaints()


def test_tensors_that_are_asleep_have_a_figure_of_their_own(run, browser):
    traced = run("sleep_mode.py", "asleep")
    point = traced.point("oom")
    browser.open(write_page(traced.job))
    shown = figures(browser)
    assert shown["Asleep"] == point["asleep"] == point["allocated"] - shown["Allocated"]
    assert not browser.complaints()
