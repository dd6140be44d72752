"""`cutrace fit` against reruns, in the room that the ballast leaves.

The simulated device's workspaces are invented, so only these tests say how cuDNN's own grow.
"""

from pathlib import Path

import pytest
from support.harness import Job
from support.sized_reruns import WORST_ERROR, Advice, Reruns, fit_command

PROGRAM = Path(__file__).with_name("programs") / "sized.py"
JOBS = {
    "transformer": [PROGRAM, "transformer"],
    "convnet": [PROGRAM, "convnet"],
    "benchmark": [PROGRAM, "convnet", "--benchmark"],
}
# At FAR_SIZE each job takes about half of the room, so its convolutions still get their workspaces.
SIZES, FAR_SIZE = (2, 3, 4), 64


@pytest.fixture(scope="module")
def reruns(run, tmp_path_factory):
    with Reruns(tmp_path_factory.mktemp("reruns"), run.device, **run.variables) as reruns:
        yield reruns


@pytest.fixture(scope="module", params=JOBS)
def asked(request, run, tmp_path_factory):
    """A job's arguments, and the answer for this GPU as it is: no capacity is given."""
    job, arguments = Job(tmp_path_factory.mktemp(request.param), run.device), JOBS[request.param]
    answer = fit_command(job, arguments, SIZES, FAR_SIZE, **run.variables)
    assert answer["largest"] is not None, answer
    return arguments, answer


def test_the_peak_at_a_larger_size(asked, reruns):
    arguments, answer = asked
    measured = reruns.peak(arguments, FAR_SIZE)
    assert measured is not None, f"a batch of {FAR_SIZE} runs out of memory"
    assert answer["at"]["peak_allocated_bytes"] == pytest.approx(measured, rel=WORST_ERROR)


def test_the_advised_size_fits_and_is_near_the_largest(asked, reruns):
    arguments, answer = asked
    Advice.taken(answer, lambda size: reruns.peak(arguments, size) is not None).check()
