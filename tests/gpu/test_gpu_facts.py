"""Shapes, modules, uses and holders, by the tests of tests/core."""

import pytest
from core.test_tensor_facts_torch import *  # noqa: F403


@pytest.fixture(autouse=True)
def models(need):
    need("transformers")
