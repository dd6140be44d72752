"""The cause and the steps, for programs whose fault is planted."""

import sys

from harness import ALLOCATE
from page.pages import click_at, figures, line_of, lines, place_of, tell, write_page


def test_fragmentation_leads_the_page_and_links_to_its_line(browser, job):
    tell(job, "splinter", "fail", CUSIM_CAPACITY="960M")
    browser.open(write_page(job))
    assert "fragment" in browser.text("h1").lower()
    assert browser.box("#verdict")["y"] < browser.run("timeline.getBoundingClientRect().y")
    assert "600.00 MiB stranded" in browser.text("#balance")
    (cause, *_) = job.process()["oom"]["causes"]
    shown = browser.texts("#verdict > .cause li")
    assert {text.replace(" -> ", " → ") for text in cause["evidence"] + cause["try"]} <= set(shown)
    browser.click("#verdict summary", "Ruled out")
    assert browser.texts("#verdict details[open] li")
    browser.click("#verdict .links button", line_of("cached"))
    assert browser.text("#matches") == "40.00 MiB in 10 blocks"
    assert list(lines(browser)) == [line_of("cached")]


def test_steps_are_marked_with_their_floor_and_peak(browser, job):
    rests = tell(job, "leak")
    browser.open(write_page(job))
    assert "No OOM" in browser.text("#verdict") and "inferred" in browser.text("#timeline-note")
    assert browser.run("document.getElementById('text').textContent") == job.text()
    assert browser.text("#moment-title").endswith(", pass 40")
    browser.hover(*place_of(browser, job.process(), rests["step-25"]))
    assert "floor and peak of pass 2524.00 MiB to 33.00 MiB" in browser.texts("#tip p")
    click_at(browser, job.process(), rests["step-25"])
    assert browser.text("#moment-title").endswith(", pass 25")
    assert figures(browser)["Allocated"] == 32 << 20


def test_rounding_is_a_part_of_the_balance(browser, job):
    job.run(sys.executable, ALLOCATE, "hold=3", "hold=5", "hold=999999")
    browser.open(write_page(job))
    assert "2.00 MiB rounding" in browser.text("#balance")
    assert "300.00 MiB context" in browser.text("#balance")
