import pytest
from harness import Job


@pytest.fixture
def job(tmp_path):
    return Job(tmp_path)


@pytest.fixture
def torch_job(tmp_path):
    return Job(tmp_path, "sim-torch")
