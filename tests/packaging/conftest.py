import pytest
from support.installed import Elsewhere


@pytest.fixture
def elsewhere(tmp_path, in_namespaces):
    return Elsewhere(tmp_path / "elsewhere", in_namespaces("--mount"))
