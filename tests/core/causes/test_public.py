"""The recordings of the programs in public/ get the causes of the bug reports that they follow."""

import pytest
from core.causes.public_cases import CASES
from support.recordings import unpack


@pytest.mark.parametrize("name", CASES)
def test_the_cause_is_that_of_the_report(tmp_path, name):
    CASES[name].check(unpack(CASES[name].archive, tmp_path))
