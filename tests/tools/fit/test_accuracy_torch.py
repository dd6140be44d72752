"""The answers of `cutrace fit` against reruns of unlike jobs, without the recorder.

`make test` takes a sample. `make test-fit` takes every job, and shows the table.
"""

import random
import statistics

import pytest
from support.harness import sample
from support.sized_reruns import MEDIAN_ERROR, WORST_ERROR
from tools.fit.accuracy import STEADY, UNSTEADY, Study, table

SEED = 1


def chosen(programs):
    return sample(random.Random(SEED).sample(programs, 1), programs)


def each(programs):
    return pytest.mark.parametrize("program", chosen(programs), ids=lambda program: program.name)


@pytest.fixture(scope="module")
def study(request, tmp_path_factory):
    """Starts on the jobs of all the selected tests, so that no worker waits for a test's turn."""
    with Study(tmp_path_factory) as study:
        for item in request.session.items:
            if item.path == request.path and hasattr(item, "callspec"):
                study.start(item.callspec.params["program"])
        yield study


@each(STEADY)
def test_the_peak_at_sixteen_times_the_size(study, program):
    found = study.start(program).result()
    assert found.predicted == pytest.approx(found.measured, rel=WORST_ERROR)


@each(STEADY)
def test_the_advised_size_fits_and_is_near_the_largest(study, program):
    for advice in study.start(program).result().plain.values():
        advice.check()


@each(STEADY)
def test_the_same_with_expandable_segments(study, program):
    for advice in study.start(program).result().expandable.values():
        advice.check()


@each(UNSTEADY)
def test_sizes_that_follow_no_curve_are_refused(study, program):
    answer = study.start(program).result()
    assert answer["largest"] is None and answer["reason"]
    sites = [entry["site"] for entry in answer["off_curve"] if entry["bytes"] > 0]
    assert any(program.marked_line() in program.lines_in(site) for site in sites), sites


def test_the_median_error_of_the_peak(study):
    futures = {program.name: study.start(program) for program in chosen(STEADY)}
    print(table(futures))
    median = statistics.median(abs(future.result().error) for future in futures.values())
    print(f"The median error of the peak is {median:.2%}.")
    # The sample is one job, which may be the worst.
    assert median <= sample(WORST_ERROR, MEDIAN_ERROR)
