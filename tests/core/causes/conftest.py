import pytest
from core.causes.proofs import flaws
from core.causes.scene import Stage
from core.causes.table import BY_NAME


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
