import sys
from pathlib import Path

import pytest

sys.path.append(str(Path(__file__).resolve().parents[1] / "torch"))
pytest.register_assert_rewrite("reruns", "diff_output")

from proofs import flaws  # noqa: E402
from scene import Stage  # noqa: E402
from table import BY_NAME  # noqa: E402


@pytest.fixture(scope="session")
def stage(tmp_path_factory):
    with Stage(tmp_path_factory.mktemp("scenes")) as stage:
        yield stage


@pytest.fixture
def play(stage, in_namespaces):
    """Gives a scene's outcome, once PyTorch's counters show that it went as its row says."""

    def outcome_of(name):
        scene = BY_NAME[name]
        if scene.host:
            in_namespaces("--mount")
        outcome = stage.outcome(scene)
        assert list(flaws(outcome)) == [], outcome.facts
        return outcome

    return outcome_of
