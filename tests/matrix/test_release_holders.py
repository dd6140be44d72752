"""Every kind of holder, under each release and its Python."""

import pytest
from support.holders import EXPECTED, assert_held_as_expected, walks_of


@pytest.mark.parametrize(("scene", "feature"), [("oom", "OOM hook"), ("dump", "usage hook")])
def test_each_way_to_hold_a_tensor(run, release, scene, feature):
    release.need(feature)
    traced = run("holding.py", scene)
    (walk,) = walks_of(traced.job)
    assert walk.state == "complete"
    for name in EXPECTED:
        assert_held_as_expected(walk.holders, traced.point("kinds")["addresses"], name)
