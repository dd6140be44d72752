"""The size of the page of a full default ring, and how long it takes to make and to open.

usage: bench.py [TRACE]    without one it records a ring with 100,000 live blocks
"""

import resource
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

from support.harness import BUILD, CLI, Job
from tools.html.browser import Browser

LIVE, EVENTS, STACKS, OPENINGS = 100_000, 300_000_000, 2000, 5

# Until the frame after the one that first shows everything.
PAINTED = (
    "new Promise(done => requestAnimationFrame(() => setTimeout(() => done(performance.now()))))"
)


def children_time():
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def browser_time(browser):
    session, browser.session = browser.session, {}
    processes = browser.call("SystemInfo.getProcessInfo")["processInfo"]
    browser.session = session
    return sum(process["cpuTime"] for process in processes)


def fill_ring(job):
    command = (BUILD / "bench/synthetic", LIVE, EVENTS, STACKS, 1)
    job.run(*command, CUSIM_CAPACITY="1024G", timeout=3600)
    assert job.process()["detailed_from"] > 0, "the ring has not wrapped"
    return job.out


def measure(trace, path, browser):
    before = children_time()
    subprocess.run([CLI, "report", trace, "--html", path], check=True)
    making = children_time() - before
    walls, works = [], []
    for _ in range(OPENINGS):
        before = browser_time(browser)
        browser.open(path)
        walls.append(browser.run(PAINTED) / 1000)
        works.append(browser_time(browser) - before)
    print(
        f"{path.stat().st_size / 1e6:.1f} MB, made in {making:.1f} s of "
        f"processor time, opens in {statistics.median(walls):.2f} s (slowest {max(walls):.2f} s; "
        f"{statistics.median(works):.2f} s of processor time)\n  {browser.text('#timeline-note')}"
    )


def main():
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        browser = Browser(Path(folder, "chromium"))
        try:
            trace = sys.argv[1] if len(sys.argv) > 1 else fill_ring(Job(folder))
            measure(trace, Path(folder, "page.html"), browser)
        finally:
            browser.close()


if __name__ == "__main__":
    main()
