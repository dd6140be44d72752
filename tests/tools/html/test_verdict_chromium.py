"""The cause and the steps, for programs whose fault is planted."""

import base64
import json
import re
import subprocess
import sys
import zlib

import pytest
from support import format_writer as forge
from support.harness import ALLOCATE, BUILD, MIB, ROOT
from tools.html.pages import click_at, figures, line_of, lines, place_of, tell, write_page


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


def test_an_incomplete_trace_gives_its_date_and_only_bounds(browser, job):
    job.out.mkdir()
    for rank in range(2):
        events = [forge.event(forge.ALLOC, address=MIB, size=MIB), forge.event(forge.LOST, size=1)]
        trace = forge.trace(events, rank=rank, start=1709251199 * 10**9)
        (job.out / f"{rank}.cutrace").write_bytes(trace)
    browser.open(write_page(job))
    verdict = browser.text("#verdict")
    assert "at least 1.00 MiB" in verdict and "2024-02-29 23:59:59 UTC" in verdict
    assert browser.text("#rank-table").count("at least 1.00 MiB") == 4
    assert "no oom" not in (verdict + browser.text("#text")).lower()


def test_the_calls_of_one_line_are_one_row(browser, job):
    source, program = job.folder / "many.c", job.folder / "many"
    source.write_text(
        '#include "cuda_api.h"\nvoid *p;\nint main(void) { cudaMalloc(&p, 8); cudaMalloc(&p, 8); }'
    )
    command = ["cc", "-g", "-Wl,--build-id", f"-I{ROOT}/tests/sim", "-o", program, source]
    subprocess.run(
        [*command, BUILD / "sim/libcudart.so.13", BUILD / "sim/libcuda.so.1"], check=True
    )
    job.run(program)
    browser.open(write_page(job))
    assert browser.texts("#sites .line .wide > code:first-of-type") == ["many.c:3 main"]


def assert_part_of(part, whole, path=""):
    """`part` has only fields that `whole` has, with the same values."""
    if isinstance(part, dict):
        for key, value in part.items():
            assert_part_of(value, whole[key], f"{path}.{key}")
    elif isinstance(part, list):
        for index, (ours, theirs) in enumerate(zip(part, whole, strict=True)):
            assert_part_of(ours, theirs, f"{path}[{index}]")
    else:
        assert part == whole, path


@pytest.mark.parametrize("scenes", [["splinter", "fail"], ["leak"]])
def test_the_verdict_is_drawn_from_the_public_json(browser, job, scenes):
    tell(job, *scenes, CUSIM_CAPACITY="960M")
    page = write_page(job)
    packed = re.search(r'id="process-0">([^<]*)', page.read_text())[1]
    report = json.loads(zlib.decompress(base64.b64decode(packed)).split(b"\0")[0])["report"]
    process = job.process()
    assert_part_of(report, process)
    assert process.keys() - report.keys() == {"at", "software"}
    diagnosis = report["oom"] or report
    assert diagnosis["causes"][0]["evidence"]
    browser.open(page)
    assert browser.run("document.getElementById('text').textContent") == job.text()


def test_a_section_of_the_report_is_a_table_of_the_page(browser, job):
    tell(job, "leak")
    (steps,) = [section for section in job.process()["sections"] if section["id"] == "steps"]
    heading, _, *lines = job.text().split("\nSTEPS")[1].split("\n\n")[0].splitlines()
    browser.open(write_page(job))
    assert browser.text("#section-steps summary") == steps["title"] == "Steps" + heading
    titles, *rows = browser.table("#section-steps tr")
    assert titles == ["", "floor", "peak", ""]
    assert [" ".join(row).split() for row in rows] == [line.split() for line in lines]
    assert steps["rows"][-1]["peak_bytes"] == job.process()["devices"][0]["peak_allocated_bytes"]


def test_a_failure_that_only_the_header_has(browser, job):
    figures = forge.v(2, 9, 9, 1, 1, MIB + 1, MIB + 1, 1, 8, 20480 * MIB, 0)
    front = forge.header(summary=forge.sealed(figures + forge.texts("load.py:7 <b>")))
    held = forge.batch([forge.event(forge.ALLOC, address=MIB, size=MIB)])
    job.out.mkdir()
    (job.out / "cut.cutrace").write_bytes(front + forge.chunk(1, held) + forge.chunk(2, held)[:-9])
    lost = {"time": 8e-6, "requested_bytes": 20480 * MIB, "name": "load.py:7 <b>"}
    assert job.process()["lost_oom"] == lost
    browser.open(write_page(job))
    assert "20.00 GiB failed 8 µs in, at load.py:7 <b>" in browser.text("#lost")
    assert "Allocation failed" in browser.text(".eyebrow")
    assert "no failure" not in browser.text("#verdict")
