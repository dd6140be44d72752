"""What the page shows of story.py, whose memory is known by arithmetic."""

from types import SimpleNamespace

import pytest
from support.harness import MIB, Job, moment
from tools.html.pages import click_at, figures, line_of, lines, place_of, tell, tip, write_page

WEIGHTS, ACTIVATIONS, CACHED = map(line_of, ("weights", "activations", "cached"))


@pytest.fixture(scope="module")
def story(tmp_path_factory):
    """Rank 1 runs out of memory, and rank 0 does not."""
    job = Job(tmp_path_factory.mktemp("story"))
    launch = {"CUTRACE_JOB": "story", "WORLD_SIZE": 2}
    tell(job, "fragment", RANK=0, **launch)
    rests = tell(job, "fragment", "fail", RANK=1, **launch)
    path = write_page(job).rename(job.folder / "story.html")
    return SimpleNamespace(job=job, path=path, rests=rests, process=job.process("--rank", 1))


@pytest.fixture
def page(browser, story):
    browser.open(story.path)
    return browser


def test_it_opens_at_the_oom_of_the_rank_that_failed(page):
    assert page.each("main > *", "e.id")[0] == "verdict"
    verdict = page.text("#verdict")
    assert "GPU out of memory" in verdict and "rank 1" in verdict and "simulated device" in verdict
    assert "Asked for 40.00 MiB" in verdict and line_of("fail") in verdict
    assert page.text("#moment-title").startswith("OOM at")
    assert figures(page) == {
        "Asked for": 40 * MIB,
        "Allocated": 21 * MIB,
        "Reserved": 96 * MIB,
        "Stranded": 43 * MIB,
        "Largest hole": 32 * MIB,
        "Outside PyTorch": 0,
    }
    assert [(name, *row[:2]) for name, row in lines(page).items()] == [
        (WEIGHTS, "16.00 MiB", "1"),
        (CACHED, "5.00 MiB", "1"),
    ]


def test_the_peak(page):
    page.click("#go-peak")
    assert page.text("#moment-title").startswith("Peak at")
    assert figures(page)["Allocated"] == (16 + 24 + 5 + 30) * MIB
    assert lines(page)[ACTIVATIONS][:2] == ["54.00 MiB", "2"]


def test_a_click_shows_the_state_at_that_time_and_the_keys_step_by_event(page, story):
    click_at(page, story.process, story.rests["forward"])
    assert figures(page)["Allocated"] == 45 * MIB and figures(page)["Reserved"] == 64 * MIB
    assert page.text("#moment-note") == ""
    page.press("ArrowLeft")
    assert list(lines(page)) == [ACTIVATIONS, WEIGHTS]
    page.press("ArrowLeft")
    assert list(lines(page)) == [WEIGHTS]
    page.click("#later")
    assert figures(page)["Allocated"] == 40 * MIB


def test_the_pointer_reads_the_stacked_lines(page, story):
    page.hover(*place_of(page, story.process, story.rests["forward"]))
    rows = tip(page)
    sizes = {"allocated": 45, "reserved": 64, "stranded": 19, WEIGHTS: 16, ACTIVATIONS: 24}
    assert {name: f"{size}.00 MiB" for name, size in sizes.items()}.items() <= rows.items()


def test_dragging_zooms(page, story):
    def allocated_at(across):
        page.click("#chart", across=across)
        return figures(page)["Allocated"]

    x, y = place_of(page, story.process, story.rests["fragmented"])
    page.drag(x - 10, y, x + 10)
    assert [allocated_at(0.1), allocated_at(0.9)] == [21 * MIB, 21 * MIB]
    page.click("#zoom-reset")
    click_at(page, story.process, story.rests["forward"])
    assert figures(page)["Allocated"] == 45 * MIB


def test_the_segment_map_names_what_pins_a_hole(page):
    rows = page.table("#segments tr")[1:]
    assert [row[:2] for row in rows] == [["43.00 MiB", "64.00 MiB"], ["0 B", "32.00 MiB"]]
    page.click("#segments canvas", across=28 / 64)
    hole = page.text("#piece")
    assert "24.00 MiB stranded" in hole and WEIGHTS in hole and CACHED in hole
    page.click("#segments canvas", across=42 / 64)
    assert "5.00 MiB block" in page.text("#piece")
    assert page.texts("#piece .stack li")[0] == CACHED
    page.click("#segments tr:last-child canvas")
    assert "32.00 MiB idle" in page.text("#piece")


def widths(page, function):
    """Of the frames of one function, as parts of the whole graph."""
    frames = page.each("#flame div", "[e.textContent, e.offsetWidth / e.parentNode.offsetWidth]")
    return sorted(width for text, width in frames if text.startswith(f"{function} "))


def test_the_flame_graph_zooms_and_has_native_frames(page):
    page.click("#go-peak")
    assert widths(page, "forward") == pytest.approx([5 / 75, 24 / 75], abs=0.002)
    assert widths(page, "weights") == pytest.approx([16 / 75], abs=0.002)
    page.click("#flame div", "weights")
    assert widths(page, "weights") == [1] and not widths(page, "forward")
    page.click("#flame div", "all allocated")
    assert not page.texts("#flame .native")
    page.click("#frames button", "With native")
    assert any("ffi_call" in text for text in page.texts("#flame .native"))
    assert widths(page, "weights") == pytest.approx([16 / 75], abs=0.002)


@pytest.mark.parametrize(
    ("text", "found"),
    [
        (" FORWARD ", "29.00 MiB in 2 blocks"),
        ("ffi_call", "75.00 MiB in 4 blocks"),
        (".*", "0 B in 0 blocks"),
    ],
)
def test_search(page, text, found):
    page.click("#go-peak")
    page.type("#search", text)
    assert page.text("#matches") == found
    assert (WEIGHTS in lines(page)) == (text == "ffi_call")


def test_ranks_are_compared_and_switched(page):
    page.click("#go-peak")
    page.click("#rank-table button", "Compare")
    page.until("document.querySelector('#sites').textContent.includes('Difference')")
    compared = lines(page)
    assert next(iter(compared)) == CACHED
    assert compared[CACHED][:3] == ["5.00 MiB", "4.00 MiB", "+1.00 MiB"]
    assert compared[WEIGHTS][:3] == ["16.00 MiB", "16.00 MiB", "same"]
    page.click("#rank-table button", "Show")
    page.until("document.querySelector('#verdict').textContent.includes('No OOM')")
    assert figures(page)["Allocated"] == 74 * MIB


def test_it_opens_at_the_moment_asked_for(browser, story):
    at = moment(story.process, story.rests["forward"])
    browser.open(write_page(story.job, "--rank", 1, "--at", at))
    assert browser.text("#moment-title").split(",")[0] == f"Moment at {at} s"
    assert figures(browser)["Allocated"] == 45 * MIB


def test_dark_and_narrow(browser, story):
    def brightness():
        color = browser.run("getComputedStyle(document.body).backgroundColor")
        return sum(map(int, color[4:-1].split(","))) / 765

    browser.open(story.path, width=380, scheme="dark")
    assert brightness() < 0.2
    assert browser.run("document.documentElement.scrollWidth") <= 380
    browser.click("#theme")
    assert brightness() > 0.8
