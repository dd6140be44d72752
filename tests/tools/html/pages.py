"""Makes pages, and reads them as a user would."""

import sys
from pathlib import Path

from support.harness import ALLOCATE, BUILD, cutrace, moment

STORY = Path(__file__).resolve().parent / "programs/story.py"

# The chart's margins, and how far it runs past the end of the trace.
LEFT, RIGHT, OVERHANG = 58, 12, 1.01


def tell(job, *scenes, **environment):
    """Runs story.py, and returns the monotonic clock of each of its rests."""
    command = (sys.executable, STORY, BUILD / "bench/libc10.so", *scenes)
    options = {"PYTHONPATH": ALLOCATE.parent, "PYTHONDONTWRITEBYTECODE": 1}
    lines = job.run(*command, **options | environment).stdout.splitlines()
    return {name: int(clock) for name, clock in map(str.split, lines)}


def line_of(function):
    """The name of the site in one of story.py's one-line functions."""
    lines = STORY.read_text().splitlines()
    (number,) = [n for n, line in enumerate(lines, 1) if line.startswith(f"def {function}(")]
    return f"story.py:{number + 1} {function}"


def write_page(job, *options):
    path = job.folder / "page.html"
    cutrace("report", job.out, "--html", path, *options)
    return path


def figures(browser):
    """The bytes of each figure of the moment on show; None where it is unknown."""
    pairs = browser.each("#figures div", "[e.firstChild.textContent, e.lastChild.title]")
    return {name: int(title.split()[0]) if title else None for name, title in pairs}


def lines(browser):
    """The table of lines: each one's name without its detail, and the cells after the bar."""
    names = browser.texts("#sites .line .wide > code:first-of-type")
    return dict(zip(names, (row[2:] for row in browser.table("#sites .line")), strict=True))


def place_of(browser, process, clock):
    """Where a reading of the program's clock is in the window, once the whole run is shown."""
    browser.run("document.querySelector('#zoom-reset').click()")
    box = browser.box("#chart")
    part = float(moment(process, clock)) / (process["duration"] * OVERHANG)
    return box["x"] + LEFT + part * (box["width"] - LEFT - RIGHT), box["y"] + box["height"] / 2


def click_at(browser, process, clock):
    x, y = place_of(browser, process, clock)
    browser.drag(x, y, x)


def show(browser, path, *options, width=1280, folder=None):
    """Opens the page of a trace or an archive, which it writes beside that or in `folder`."""
    page = (folder or path.parent) / "page.html"
    cutrace("report", path, "--html", page, *options)
    browser.open(page, width=width)


def tree(browser, name):
    """The rows of the modules or the holders: each one's name, indented by its depth, and bytes."""
    rows = browser.each(
        f"#{name} tr",
        "[e.ariaLevel, e.querySelector('.name p').textContent, parseInt(e.lastChild.title)]",
    )
    return [("  " * (int(level) - 1) + text, size) for level, text, size in rows]


def open_all(browser, name):
    while browser.texts(f"#{name} [aria-expanded=false]"):
        browser.click(f"#{name} [aria-expanded=false]")


def tip(browser):
    return dict(browser.each("#tip p", "[e.firstChild.textContent, e.lastChild.textContent]"))
