"""Runs a notebook in a real kernel, on the simulated device.

As a program, it runs the notebook in place. `make examples` calls it with "example", which writes
today's outputs into the manual's notebook.
"""

import re
import sys
import tempfile
from pathlib import Path

import nbformat

from support.harness import BUILD, ROOT, TESTS, Job
from support.transcripts import CAPACITY, EXAMPLES, anonymous

EXAMPLE = EXAMPLES / "notebook.ipynb"


def execute(path):
    from jupyter_client import AsyncKernelManager
    from nbclient import NotebookClient

    notebook = nbformat.read(path, 4)
    kernel = AsyncKernelManager(transport="ipc", ip="kernel")
    client = NotebookClient(notebook, kernel, allow_errors=True, startup_timeout=300)
    client.execute(cleanup_kc=True)
    nbformat.write(notebook, path)


def run_notebook(job, notebook, preloaded=False, **settings):
    """Gives the cells that have run. Without the preload, the kernel shows nothing that C code
    writes, as in Colab: ipykernel turns that off where it finds pytest's variable."""
    path = job.folder / "notebook.ipynb"
    nbformat.write(notebook, path)
    defaults = {
        "PYTHONPATH": f"{TESTS}:{ROOT / 'python'}",
        "PATH": f"{BUILD}:{Path(sys.executable).parent}:/usr/bin:/bin",
        "IPYTHONDIR": job.folder / "ipython",
        "CUTRACE_DIR": None,
        "PYTEST_CURRENT_TEST": None if preloaded else "1",
    }
    job.run(sys.executable, "-m", __spec__.name, path, traced=preloaded, **defaults | settings)
    return [cell for cell in nbformat.read(path, 4).cells if cell.cell_type == "code"]


def run_cells(job, *sources, **options):
    cells = [nbformat.v4.new_code_cell(source.strip("\n")) for source in sources]
    return run_notebook(job, nbformat.v4.new_notebook(cells=cells), **options)


def printed(cell, stream="stderr"):
    return "".join(output.text for output in cell.outputs if output.get("name") == stream)


def error_of(cell):
    return next((output for output in cell.outputs if output.output_type == "error"), None)


def traceback_of(cell):
    return re.sub(r"\x1b\[[\d;]*m", "", "\n".join(error_of(cell).traceback))


def kept_outputs(cell, folder):
    """The manual keeps what was printed, and of an error its first two sentences."""
    outputs = []
    if error := error_of(cell):
        value = ". ".join(error.evalue.split(". ")[:2]) + ". ..."
        last_line = [f"{error.ename}: {value}"]
        outputs.append(
            nbformat.v4.new_output("error", ename=error.ename, evalue=value, traceback=last_line)
        )
    for stream in ("stdout", "stderr"):
        if text := anonymous(printed(cell, stream), folder):
            outputs.append(nbformat.v4.new_output("stream", name=stream, text=text))
    return outputs


def run_example(job):
    return run_notebook(job, nbformat.read(EXAMPLE, 4), CUSIM_CAPACITY=CAPACITY)


def rewrite_example():
    notebook = nbformat.read(EXAMPLE, 4)
    with tempfile.TemporaryDirectory() as folder:
        job = Job(Path(folder).resolve(), "sim-torch")
        cells = run_example(job)
    for own, ran in zip([c for c in notebook.cells if c.cell_type == "code"], cells, strict=True):
        own.execution_count, own.outputs = ran.execution_count, kept_outputs(ran, job.folder)
    nbformat.write(notebook, EXAMPLE)


if __name__ == "__main__":
    rewrite_example() if sys.argv[1] == "example" else execute(sys.argv[1])
