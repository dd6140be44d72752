import sys

from support.harness import ROOT

PROGRAM = """
import cutrace, torch

@torch.compile(backend="eager", fullgraph=True)
def compiled(values):
    cutrace.step()
    with cutrace.named_range("inside"):
        return values + 1

with cutrace.named_range("outside"):
    torch.ones(1, device="cuda")
    print(compiled(torch.ones(2)).tolist())
"""


def test_marks_do_not_break_a_compiled_function(torch_job):
    result = torch_job.run(sys.executable, "-c", PROGRAM, PYTHONPATH=ROOT / "python")
    assert result.stdout == "[2.0, 2.0]\n"
    assert [entry["name"] for entry in torch_job.process()["ranges"]] == ["outside"]
