import pytest

pytest.register_assert_rewrite("workloads")

from workloads import Runner  # noqa: E402


@pytest.fixture(scope="session")
def run(tmp_path_factory):
    return Runner(tmp_path_factory, "sim-torch", CUSIM_CAPACITY="3G", CUSIM_EVENT_DELAY=3)
