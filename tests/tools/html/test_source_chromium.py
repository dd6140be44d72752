"""The job's own lines of code, beside the sites that they name."""

import sys

from support.bundling import bundle
from support.harness import ALLOCATE
from tools.html.pages import line_of, show, tell, write_page

HOLD = "driver.cuMemAlloc_v2(ctypes.byref(address), 8 << 20)  # <img src=x></script>"
FAIL = "driver.cuMemAlloc_v2(ctypes.byref(address), ctypes.c_size_t(1 << 50))  # <b>too much"
PROGRAM = f"""\
import ctypes
from allocate import driver, use_gpu
use_gpu(0)
address = ctypes.c_uint64()
{HOLD}
{FAIL}
"""


def test_lines_are_text_and_only_from_the_file_that_ran(browser, job):
    program = job.folder / "main.py"
    program.write_text(PROGRAM)
    job.run(sys.executable, program, PYTHONPATH=ALLOCATE.parent, PYTHONDONTWRITEBYTECODE=1)
    browser.open(write_page(job))
    assert browser.texts("#failed-lines code") == ["main.py:6", FAIL]
    assert browser.texts("#sites .source") == [HOLD]
    assert not browser.texts("img, .source b")
    browser.type("#search", "8 << 20")
    assert browser.text("#matches") == "8.00 MiB in 1 block"

    show(browser, bundle(job.out)[0])
    assert browser.texts("#sites .line") and not browser.texts(".source")
    program.write_text(PROGRAM.replace("8 <<", "9 <<"))
    browser.open(write_page(job))
    assert browser.texts("#sites .line") and not browser.texts(".source")


def test_a_causes_line_and_a_block_have_their_code(browser, job):
    tell(job, "splinter", "fail", CUSIM_CAPACITY="960M")
    browser.open(write_page(job))
    code = "report(*tensor(address, (4 + RANK) * MIB))"
    assert browser.texts("#verdict .links code") == [line_of("cached"), code]
    browser.click("#segments canvas", across=0.5)
    assert browser.text("#piece .source") == code
