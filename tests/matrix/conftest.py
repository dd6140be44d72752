import os

import pytest

pytest.register_assert_rewrite("matrix.release")

from matrix.release import Release, Runner  # noqa: E402

ROWS = os.environ.get("MATRIX_ROWS", "").split()


@pytest.fixture(scope="session", params=ROWS or [None])
def release(request):
    if request.param is None:
        pytest.skip("`make test-matrix` installs the releases and runs these tests")
    return Release(request.param)


@pytest.fixture(scope="session")
def run(tmp_path_factory, release):
    return Runner(tmp_path_factory, release)


@pytest.fixture
def usage_hook(release):
    release.need("usage hook")


def pytest_terminal_summary(terminalreporter):
    for report in terminalreporter.stats.get("passed", []):
        for _, versions in report.user_properties:
            terminalreporter.write_line("Ran PyTorch {}, CUDA {}, Python {}".format(*versions))
