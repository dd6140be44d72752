"""Every kind of holder, under each release and its Python."""

import pytest
from support.holders import EXPECTED, walks_of


@pytest.mark.parametrize(("scene", "feature"), [("oom", "OOM hook"), ("dump", "usage hook")])
def test_each_way_to_hold_a_tensor(run, release, scene, feature):
    release.need(feature)
    traced = run("holding.py", scene)
    (walk,) = walks_of(traced.job)
    assert walk.state == "complete"
    addresses = traced.point("kinds")["addresses"]
    found = {name: [walk.holders.get(address) for address in addresses[name]] for name in EXPECTED}
    wrong = {name: one for name in found for one in found[name] if one != EXPECTED[name]}
    assert all(found.values()) and wrong == {}
