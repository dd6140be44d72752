"""Totals, peaks and the block map, by the tests of tests/core."""

from core.test_allocator_torch import *  # noqa: F403
