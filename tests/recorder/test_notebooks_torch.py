"""Notebooks, in a real kernel."""

import html
import json
import os
import re
import sys
import zipfile

import nbformat
import pytest
from support.harness import BUILD, GIB, MIB, ROOT, TESTS, Job, cutrace
from support.notebooks import (
    EXAMPLE,
    error_of,
    kept_outputs,
    printed,
    run_cells,
    run_example,
    traceback_of,
)

MODEL = """
import gc, sys, torch
from torch import nn
blocks = [nn.Sequential(nn.Linear(1024, 4096), nn.GELU(), nn.Linear(4096, 1024)) for _ in range(12)]
model = nn.Sequential(*blocks).cuda()
optimizer = torch.optim.AdamW(model.parameters())
def train(rows):
    loss = model(torch.zeros(rows, 1024, device="cuda")).sum()
    loss.backward()
    optimizer.step()
    optimizer.zero_grad()
def wrapped(rows):
    try:
        train(rows)
    except RuntimeError as error:
        raise ValueError from error
def allocated():
    print(torch.cuda.memory_allocated())
"""
DROP = (
    "import gc, sys, torch; sys.last_traceback.tb_next = sys.last_value.__cause__ = "
    "sys.last_value.__context__ = None; gc.collect(); torch.cuda.empty_cache()"
)
WEIGHTS = 12 * (2 * 1024 * 4096 + 4096 + 1024) * 4
WORKSPACES = 64 * MIB  # at most

CELLS = {
    "model": MODEL,
    "first": "train(16384)",
    "retry": "train(8192)",
    "drop": f"{DROP}\nallocated()",
    "again": "train(16384)",
    "drop again": f"{DROP}\nallocated()  # again",
    "chained": "wrapped(16384)",
    "chained retry": "wrapped(8192)",
    "drop chained": f"{DROP}\nallocated()  # chained",
    "timed": "%%time\nrows = 11 << 28\ntorch.empty(rows, device='cuda')",
    "captured": "%%capture\ntorch.empty(12 << 28, device='cuda')",
    "caught": """
for size in range(5, 10):
    try:
        torch.empty(size << 28, device="cuda")
    except RuntimeError:
        pass
torch.empty(10 << 28, device="cuda")
""",
    "unrelated": "raise KeyError",
    "report": "import cutrace\ncutrace.report()\nprint(cutrace.is_preloaded())",
    "bundle": "!cutrace bundle --hash-names",
}


@pytest.fixture(scope="module", params=["extension", "preload"])
def session(request, tmp_path_factory):
    job = Job(tmp_path_factory.mktemp("kernel"), "sim-torch")
    job.is_preloaded = request.param == "preload"
    first = "pass" if job.is_preloaded else "%load_ext cutrace"
    cells = run_cells(job, first, *CELLS.values(), preloaded=job.is_preloaded, CUSIM_CAPACITY="4G")
    assert cells[0].outputs == []
    job.cells = dict(zip(CELLS, cells[1:], strict=True))
    return job


def verdict_in(session, name):
    """A kernel passes on what C code writes from a thread of its own, which can be late."""
    cells = list(session.cells.values())
    at = cells.index(session.cells[name])
    text = "".join(map(printed, cells[at : at + 1 + session.is_preloaded]))
    return re.search(r"cutrace: GPU out of memory.*?whole job", text, re.DOTALL)[0]


@pytest.mark.parametrize("name", ["first", "retry", "again", "chained", "chained retry"])
def test_each_failing_cell_gets_a_verdict_at_the_line_in_its_traceback(session, name):
    cell, verdict = session.cells[name], verdict_in(session, name)
    (place,) = set(re.findall(r"(Cell In\[\d+\], line \d+), in train", traceback_of(cell)))
    size = re.search(r"Tried to allocate ([\d.]+ MiB)", traceback_of(cell))[1]
    assert f"cutrace: at {place} in train -> " in verdict
    assert f"asked for {size}" in verdict
    assert "cutrace fit" not in verdict


def test_the_advised_line_frees_what_the_traceback_kept(session):
    assert f"`{DROP}`" in verdict_in(session, "first")
    assert "a held exception" in verdict_in(session, "retry")
    assert f"try: Run `{DROP}`" in verdict_in(session, "retry")
    assert f"try: Run `{DROP}`" in verdict_in(session, "chained retry")
    for name in ("drop", "drop again", "drop chained"):
        assert 0 <= int(printed(session.cells[name], "stdout")) - WEIGHTS <= WORKSPACES


def test_a_timed_cell_fails_at_the_line_in_its_traceback(session):
    assert "File <timed exec>:2" in traceback_of(session.cells["timed"])
    assert "cutrace: at <timed exec>:2 " in verdict_in(session, "timed")


def test_a_captured_cell_shows_its_verdict_as_it_does_its_traceback(session):
    assert error_of(session.cells["captured"])
    assert "asked for 12.00 GiB" in printed(session.cells["captured"]) or session.is_preloaded


def test_running_a_failed_cell_again_is_not_taken_for_inference(session):
    assert "cause (high confidence): it does not fit" in verdict_in(session, "again")


def test_a_cell_that_is_run_again_goes_by_its_latest_number(session):
    assert "IPython/" not in session.text()
    stack = session.process("--at", "peak")["first_oom"]["stack"]
    cells = [frame["cell"] for frame in stack if "cell" in frame]
    assert cells == [session.cells[name].execution_count for name in ("model", "again")]


def test_the_error_that_ends_a_cell_is_explained_after_any_number_that_it_caught(session):
    if session.is_preloaded:
        pytest.skip("only the extension knows when a cell ends")
    cell = session.cells["caught"]
    assert re.findall(r"asked for (\d+)\.00 GiB", printed(cell)) == ["5", "6", "7", "10"]
    assert [output.output_type for output in cell.outputs] == ["error", "stream"]
    assert printed(session.cells["unrelated"]) == ""


def test_the_page_is_shown_inline(session):
    cell = session.cells["report"]
    (shown,) = (output.data for output in cell.outputs if output.output_type == "display_data")
    frame = re.fullmatch(r'<iframe ([^<>]*)srcdoc="([^"<>]*)"[^<>]*></iframe>', shown["text/html"])
    assert 'sandbox="allow-scripts"' in frame[1]
    assert html.unescape(frame[2]).lower().startswith("<!doctype html>")
    assert f"Asked for 10.00 GiB ({10 * GIB} bytes)" in shown["text/plain"]
    assert printed(cell, "stdout") == "True\n"


def test_a_bundle_keeps_the_numbers_of_cells_and_not_their_files(session):
    bundle = session.folder / "cutrace-bundle.zip"
    place = f"Cell In[{session.cells['caught'].execution_count}], line 6"
    assert place in zipfile.ZipFile(bundle).read("issue.md").decode()
    assert place in cutrace("report", bundle).stdout
    assert not re.search(r"ipykernel_[1-9]", cutrace("report", bundle, "--json").stdout)


def test_what_a_failed_cell_leaves_behind_is_blamed_on_its_true_holder(torch_job):
    forward = 'out = model(torch.zeros({}, 1024, device="cuda"))\ntorch.empty({}, device="cuda")'
    sources = {
        "in a variable": forward.format(6144, 1 << 29),
        "retry": f"{DROP}\n{forward.format(4096, 1)}",
        "del": f"del out\n{DROP}\nallocated()",
        "in a traceback": "gc.disable()\ntrain(16384)",
        "replaced": "1/0",
        "garbage": "train(8192)",
        "drop": f"{DROP}\nallocated()  # again",
        "fixed": "train(64)",
    }
    ran = run_cells(torch_job, "%load_ext cutrace", MODEL, *sources.values(), CUSIM_CAPACITY="4G")
    cells = dict(zip(sources, ran[2:], strict=True))
    assert "try: Run `del out` before" in printed(cells["retry"])
    assert "exception" not in printed(cells["retry"])
    assert "a held exception" in printed(cells["garbage"])
    assert f"try: Run `{DROP}`" in printed(cells["garbage"])
    for name in ("del", "drop"):
        assert 0 <= int(printed(cells[name], "stdout")) - WEIGHTS <= WORKSPACES
    assert not error_of(cells["fixed"]) and "It went on after the last failure" in torch_job.text()


def test_a_model_that_keeps_a_failed_cells_output_is_not_what_to_delete(torch_job):
    forward = 'model.last = model(torch.zeros({}, 1024, device="cuda"))\n'
    first = forward.format(6144) + 'torch.empty(1 << 29, device="cuda")'
    retry = f"{DROP}\n{forward.format(4096)}"
    ran = run_cells(torch_job, "%load_ext cutrace", MODEL, first, retry, CUSIM_CAPACITY="4G")
    assert "try: If you no longer need what self.last keeps" in printed(ran[-1])


def test_the_older_kernel_that_colab_has(torch_job):
    """Its tracebacks have no numbers, so these are the counts that the kernel gave its client."""
    packages = f"{os.environ['CUTRACE_TEST_COLAB']}:{TESTS}:{ROOT / 'python'}"
    failing = [f"train({rows})" for rows in (16384, 8192, 16385, 8193)]
    version = f"{DROP}\nallocated()\nprint(sys.modules['IPython'].__version__)"
    sources = "%load_ext cutrace", MODEL, *failing, version
    cells = run_cells(torch_job, *sources, PYTHONPATH=packages, CUSIM_CAPACITY="4G")
    for cell in cells[2:6]:
        assert f"at Cell In[{cells[1].execution_count}], line 7 in train" in printed(cell)
    assert torch_job.process()["oom"]["holder_search"] == "complete"
    allocated, release = printed(cells[-1], "stdout").split()
    assert release == "7.34.0" and 0 <= int(allocated) - WEIGHTS <= WORKSPACES


def test_pythons_own_prompt_gets_the_same_line(torch_job):
    typed = f"train(16384)\ntrain(8192)\n{DROP}\nallocated()\n"
    (torch_job.folder / "typed").write_text(typed)
    with (torch_job.folder / "typed").open() as stdin:
        command = sys.executable, "-i", "-c", MODEL
        result = torch_job.run(*command, popen={"stdin": stdin}, CUSIM_CAPACITY="4G")
    assert f"try: Run `{DROP}`" in result.stderr
    assert 0 <= int(result.stdout.split()[-1]) - WEIGHTS <= WORKSPACES


def test_after_pytorch_it_is_too_late_and_says_so(torch_job):
    cells = run_cells(
        torch_job,
        "import torch",
        "%load_ext cutrace",
        "import cutrace\nprint(cutrace.is_preloaded(), torch.zeros(8, device='cuda').shape)",
    )
    assert "nothing is recorded. PyTorch is imported already" in printed(cells[1])
    assert "Restart the kernel" in printed(cells[1])
    assert printed(cells[2], "stdout") == "False torch.Size([8])\n"
    assert not torch_job.out.exists()


def test_a_late_start_records_all_that_a_preload_does(tmp_path):
    """cuBLAS and expandable segments reach the driver through dlsym."""
    program = f"""
import cutrace, json
cutrace.start()
{MODEL}
train(512)
cutrace.dump()
from support.sim_ledger import read_ledger
print(json.dumps([torch.cuda.max_memory_allocated(), read_ledger().reserved]), flush=True)
cutrace.step()
import os; os._exit(0)
"""
    settings = {
        "PYTHONPATH": f"{ROOT / 'python'}:{TESTS}",
        "PATH": f"{BUILD}:/usr/bin:/bin",
        "PYTORCH_CUDA_ALLOC_CONF": "expandable_segments:True",
    }
    seen = []
    for is_preloaded in (False, True):
        job = Job(tmp_path / str(is_preloaded), "sim-torch")
        result = job.run(sys.executable, "-c", program, traced=is_preloaded, **settings)
        peak, reserved = json.loads(result.stdout)
        process = job.process()
        (device,) = process["devices"]
        assert (device["peak_allocated_bytes"], process["exact"]) == (peak, True)
        assert device["reserved_bytes"] + device["other_bytes"] == reserved
        dump = next(job.out.glob("*.dump.txt")).read_text()
        assert "model.*.*.weight" in dump
        sites = {site["name"]: site["bytes"] for site in device["live_sites"]}
        seen.append((sites, process["layers"], process["notes"], process["ended"]))
    assert seen[0] == seen[1]


def test_the_manuals_notebook_has_todays_outputs(torch_job):
    cells = run_example(torch_job)
    kept = [cell for cell in nbformat.read(EXAMPLE, 4).cells if cell.cell_type == "code"]
    assert [cell.outputs for cell in kept] == [kept_outputs(c, torch_job.folder) for c in cells]
    assert [bool(error_of(cell)) for cell in cells] == [False, False, True, True, False, False]
    assert f"`{cells[4].source.splitlines()[0]}`" in printed(cells[3])
    assert printed(cells[4], "stdout") == "Finished.\n"
