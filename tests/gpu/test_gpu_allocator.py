"""Totals, peaks and the block map, by the tests of tests/torch."""

from test_allocator import *  # noqa: F403
