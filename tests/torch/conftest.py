import pytest

pytest.register_assert_rewrite("reruns", "sleeping", "workloads")

from reruns import Players  # noqa: E402
from workloads import Runner  # noqa: E402


@pytest.fixture(scope="session")
def run(tmp_path_factory):
    return Runner(tmp_path_factory, "sim-torch", CUSIM_CAPACITY="3G", CUSIM_EVENT_DELAY=3)


@pytest.fixture(scope="session")
def players(tmp_path_factory):
    with Players(tmp_path_factory.mktemp("players")) as players:
        yield players
