"""Long runs and large jobs: what is thinned, and what never is."""

import os
import subprocess
from types import SimpleNamespace

import pytest
from support.harness import BUILD, MIB, Job, cutrace, moment, sample
from tools.html.pages import click_at, figures, lines, place_of, tell, write_page

RING, STEPS = sample((MIB, 6000), (64 * MIB, 280_000))
SMALL_PAGE = 500_000


def write_small_page(job, size=SMALL_PAGE):
    path = job.folder / "small.html"
    with path.open("w") as file:
        subprocess.run([BUILD / "page/sized", job.out, str(size)], stdout=file, check=True)
    assert path.stat().st_size <= size
    return path


@pytest.fixture(scope="module")
def churn(tmp_path_factory):
    job = Job(tmp_path_factory.mktemp("churn"))
    output = job.run(BUILD / "page/churn", STEPS, CUTRACE_SIZE=RING).stdout
    peak, early, late = (tuple(map(int, line.split())) for line in output.splitlines())
    process = job.process()
    lost_until = process["start_monotonic_ns"] + process["detailed_from"] * 1e9
    assert process["exact"] and early[0] < lost_until < late[0]
    pages = {"default": write_page(job), "small": write_small_page(job)}
    assert pages["default"].stat().st_size < 10**7
    return SimpleNamespace(job=job, process=process, pages=pages, peak=peak, early=early, late=late)


def painted_height(browser, x):
    """The tallest column of allocated memory within two pixels of `x`, as a part of the chart.

    What lies above it is stranded, which has the only colour with more red than blue.
    """
    return browser.run(
        "{ const canvas = document.querySelector('#chart'), top = 50, height = canvas.height - 96;"
        f"const left = {x} - canvas.getBoundingClientRect().x - 2, counts = [0, 0, 0, 0, 0];"
        "const {data} = canvas.getContext('2d').getImageData(left, top, 5, height);"
        "for (let i = 0; i < data.length; i += 4) counts[i / 4 % 5] += data[i + 2] > data[i];"
        "Math.max(...counts) / height }"
    )


@pytest.mark.parametrize("size", ["default", "small"])
def test_thinning_hides_no_spike_of_one_event(browser, churn, size):
    browser.open(churn.pages[size])
    assert "thinned" in browser.text("#timeline-note")
    for clock, allocated in (churn.peak, churn.early, churn.late):
        x, y = place_of(browser, churn.process, clock)
        read = []
        for near in range(-2, 3):
            browser.hover(x + near, y)
            read += browser.texts("#tip p")
        assert f"allocated{allocated / MIB:.2f} MiB" in read
        assert painted_height(browser, x) > 0.9 * allocated / (256 * MIB)
        assert painted_height(browser, x + 25) < 0.15

    click_at(browser, churn.process, churn.late[0])
    assert figures(browser)["Allocated"] == churn.late[1]
    assert next(iter(lines(browser).values()))[:2] == ["90.00 MiB", "1"]


def test_a_wrapped_ring_keeps_the_peak_and_the_oom_and_says_what_it_lost(browser, churn):
    browser.open(churn.pages["default"])
    assert f"before {churn.process['detailed_from']:.6f} s" in browser.text("#timeline-note")
    assert figures(browser)["Asked for"] == 1000 * MIB
    assert [row[:2] for row in lines(browser).values()] == [["8.00 MiB", "1"]]
    assert "no longer has this moment's blocks" in browser.text("#map-note")

    browser.click("#go-peak")
    assert figures(browser)["Allocated"] == churn.peak[1]
    assert figures(browser)["Stranded"] == 256 * MIB - churn.peak[1]
    browser.click("#segments canvas", across=0.5)
    assert "160.00 MiB block" in browser.text("#piece")

    click_at(browser, churn.process, churn.early[0])
    assert "nearest moment" in browser.text("#moment-note")
    assert "ring no longer has" in browser.text("#moment-note")
    at = moment(churn.process, churn.early[0])
    result = cutrace("report", churn.job.out, "--html", os.devnull, "--at", at)
    assert "no longer holds the moment" in result.stderr


def test_too_many_blocks_become_totals_by_site(browser, job):
    tell(job, "crowd", "fail")
    browser.open(write_small_page(job))
    assert [row[:2] for row in lines(browser).values()] == [["29.30 MiB", "60,000"]]
    assert "too many blocks" in browser.text("#map-note")
    browser.open(write_page(job))
    assert figures(browser)["Stranded"] == 64 * MIB - 60_000 * 512


def test_each_oom_is_a_moment(browser, job):
    tell(job, "named", "fail", "named", "fail", "named", "fail", FILE="a.py", FUNCTION="f")
    browser.open(write_page(job))
    for tensors in (3, 2, 1):
        assert figures(browser)["Allocated"] == tensors * 16 * MIB
        assert len(browser.texts("#segments canvas")) == tensors
        browser.click("#go-oom")


def test_of_very_many_ooms_it_says_which_are_marked(browser, job):
    tell(job, "persist")
    browser.open(write_page(job))
    assert "Of 100 failures, the earliest and latest 64" in browser.text("#timeline-note")
    assert figures(browser)["Allocated"] == 100 * 512


def test_a_job_of_many_ranks_keeps_within_the_size(browser, job):
    ranks = sample(600, 20_000)
    tell(job, "named", RANK=0, CUTRACE_JOB="many", FILE="a.py", FUNCTION="f")
    (healthy,) = job.traces()
    for copy in range(ranks - 2):
        os.link(healthy, job.out / f"copy-{copy}.cutrace")
    tell(job, "named", "fail", RANK=1, CUTRACE_JOB="many", FILE="a.py", FUNCTION="f")
    browser.open(write_small_page(job))
    assert "rank 1" in browser.text("#verdict") and figures(browser)["Asked for"] == 40 * MIB
    assert "in full" in browser.text("#ranks-note")
    browser.open(write_page(job))
    assert len(browser.texts("#member option")) == 16
    assert browser.text("#more-ranks") == f"Show more ({ranks - 32:,} rows left)"
