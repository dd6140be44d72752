"""Odd names, damaged traces, and mistakes on the command line."""

import gzip
import pickle
import sys

import pytest
from support import format_writer as forge
from support.harness import ALLOCATE, MIB, ROOT, cutrace
from tools.html.pages import figures, lines, tell, write_page

MARKUP = "a<img src=x onerror=document.title=1><!--"


def test_names_stay_text(browser, job):
    function = f"</script>{MARKUP}\x1b[31m\"'&amp;"
    tell(job, "named", "fail", FILE=f"{MARKUP}.py", FUNCTION=function, CUTRACE_JOB="<b>\udcff</b>")
    browser.open(write_page(job))
    shown = function.replace("\x1b", "\\x1b")
    (name,) = lines(browser)
    assert name.startswith(f"{MARKUP}.py:") and name.endswith(shown)
    assert browser.text("#job-name") == "<b>\\xff</b>"
    browser.click("#sites .line")
    browser.click("#segments canvas", across=0.1)
    box = browser.box("#flame .user", shown)
    browser.hover(box["x"] + 5, box["y"] + 5)
    for place in ("#legend", "#sites .stack", "#piece", "#flame", "#tip", "#text"):
        assert shown in browser.text(place), place
    assert not browser.texts("img") and browser.run("document.title").endswith("cutrace")


def test_the_content_policy_allows_no_loading_and_no_markup_from_strings(browser, job):
    tell(job, "named", FILE="a.py", FUNCTION="f")
    browser.open(write_page(job))
    refusals = browser.run(
        "new Promise(done => { const seen = [];"
        "document.onsecuritypolicyviolation = event =>"
        "  seen.push(event.effectiveDirective) == 3 && done(seen.sort());"
        "new Image().src = 'page.html'; fetch('data:,').catch(() => {});"
        "try { document.body.innerHTML = '<b>' } catch {} })"
    )
    assert refusals == ["connect-src", "img-src", "require-trusted-types-for"]
    browser.open(write_page(job))


def test_a_program_without_pytorch(browser, job):
    job.run(sys.executable, ALLOCATE, "hold=6", "gpu=1", "hold=10", "hold=9999999", CUSIM_GPUS=2)
    browser.open(write_page(job))
    assert "Allocation failed" in browser.text("#verdict")
    assert figures(browser)["Allocated"] == 10 * MIB
    assert "hides its layout" in browser.text("#map-note")
    browser.run("document.querySelector('#device').focus()")
    browser.press("ArrowUp", 38)
    assert figures(browser) == {"Allocated": 6 * MIB, "Reserved": 6 * MIB}


@pytest.mark.parametrize("part", [0.01, 0.6])
def test_a_cut_trace_shows_what_is_left_and_says_so(browser, job, part):
    job.run(sys.executable, ALLOCATE, "hold=6", "churn=40000")
    (trace,) = job.traces()
    whole = trace.read_bytes()
    trace.write_bytes(whole[: 4096 + int((len(whole) - 4096) * part)])
    result = cutrace("report", trace, "--html", job.folder / "page.html")
    assert result.stderr.startswith(f"cutrace: {trace}: ") and "cut short" in result.stderr
    browser.open(job.folder / "page.html")
    assert "cut short" in browser.text("#verdict")


@pytest.mark.parametrize("name", ["torch-pages", "wrapped"])
def test_traces_of_the_first_format(browser, job, name):
    fixtures = ROOT / "tests/fixtures/format-1"
    job.out.mkdir()
    packed = (fixtures / f"{name}.cutrace.gz").read_bytes()
    (job.out / "old.cutrace").write_bytes(gzip.decompress(packed))
    browser.open(write_page(job, "--at", "peak"))
    peak = max(device["peak_allocated_bytes"] for device in job.process()["devices"])
    assert figures(browser)["Allocated"] == peak
    assert not any("unknown" in line for line in lines(browser))


def test_a_pytorch_snapshot(browser, tmp_path):
    path = ROOT / "tests/fixtures/snapshots/2.16-graph.pickle"
    segments = pickle.loads(path.read_bytes())["segments"]
    cutrace("report", path, "--html", tmp_path / "page.html", "--at", "end")
    browser.open(tmp_path / "page.html")
    assert "a snapshot" in browser.text(".eyebrow") and "Outside PyTorch" not in figures(browser)
    assert figures(browser)["Allocated"] == sum(segment["allocated_size"] for segment in segments)
    assert figures(browser)["Reserved"] == sum(segment["total_size"] for segment in segments)


def test_mistakes_lose_nothing(job):
    job.run(sys.executable, ALLOCATE, "hold=6")
    (trace,) = job.traces()
    whole, page = trace.read_bytes(), job.folder / "page.html"
    page.write_text("earlier")
    assert str(trace) in cutrace("report", job.out, "--html", trace, status=2).stderr
    assert "not both" in cutrace("report", job.out, "--html", page, "--json", status=2).stderr
    assert (
        "No such file" in cutrace("report", job.out, "--html", page.parent / "a/b", status=2).stderr
    )
    cutrace("report", job.folder / "missing", "--html", page, status=2)
    assert trace.read_bytes() == whole and page.read_text() == "earlier"
    assert cutrace("report", job.out, "--html", "-").stdout.startswith("<!doctype html>")


@pytest.mark.parametrize(
    ("flags", "in_stack", "in_flame"),
    [
        (forge.AWAITED, "in the thread that waits for it:", "waits for another thread"),
        (forge.FORWARD_CALLER, "in backward, for this forward call:", "in the backward pass of"),
    ],
)
def test_another_threads_frames_have_their_own_heading(browser, job, flags, in_stack, in_flame):
    proxy = forge.stack(2, ("libnccl.so.2", "ncclProxyService"), caller=1, flags=flags)
    taken = forge.event(forge.ALLOC, time=1, stack=2, address=1 << 40, size=MIB)
    job.out.mkdir()
    events = [*forge.stack(1, ("/job/train.py", "main", 31)), *proxy, taken]
    (job.out / "job.cutrace").write_bytes(forge.trace(events))
    browser.open(write_page(job))
    browser.click("#sites .line")
    assert browser.texts("#sites .stack li") == [in_stack, "train.py:31 main"]
    assert in_flame in browser.text("#flame")


def test_an_arrow_in_a_name_does_not_split_its_box_in_the_flame_graph(browser, job):
    events = [
        *forge.stack(
            3, ("/env/site-packages/cupy/nets.py", "a -> b", 2), ("/job/train.py", "main", 1)
        ),
        forge.event(forge.ALLOC, time=1, stack=3, address=1 << 40, size=MIB),
    ]
    job.out.mkdir()
    (job.out / "job.cutrace").write_bytes(forge.trace(events))
    browser.open(write_page(job))
    assert "nets.a -> b" in browser.text("#flame")
