"""The tests of scenes and workloads ask `runs` what PyTorch did. By default the answers and the
traces come from tests/recorded/whatif. CUTRACE_TEST_WHATIF=live runs PyTorch instead."""

import pytest
from support.reruns import MODE, RecordedPlayers


@pytest.fixture(scope="module")
def runs(request, tmp_path_factory, players):
    if MODE == "live":
        yield players
        return
    name = request.path.stem.removeprefix("test_")
    with RecordedPlayers(tmp_path_factory.mktemp(name), name) as recorded:
        yield recorded
        if MODE == "record":
            recorded.save()
