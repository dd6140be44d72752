"""A stack that is recognized, and not unwound, is still the one that the program was in."""

from collections import Counter

import pytest
from support.harness import PROGRAMS

FRAME_LIMIT = 256
CHAINS = 400
LINKS = {"fixed", "wide", "varying"}


@pytest.mark.parametrize("threads", [(), (1,), (24,)], ids=["kept", "new", "many at once"])
def test_each_chain_is_told_apart_and_unwound_only_once(job, threads):
    result = job.run(PROGRAMS / "stack_shapes", *threads)
    printed, recorded = Counter(), Counter()
    for size, *chain in map(str.split, result.stdout.splitlines()):
        printed[tuple(chain[::-1][:FRAME_LIMIT])] += int(size)
    for site in job.process("--at", "end")["devices"][0]["live_sites"]:
        names = [frame["function"] for frame in site["stack"]]
        recorded[tuple(name for name in names if name in LINKS)] += site["bytes"]
    # The stand-in's own frames count towards the limit.
    assert shortened(recorded) == shortened(printed)
    first_round, *later_rounds = map(int, result.stderr.split())
    assert CHAINS >= first_round >= len(printed) > 50
    assert later_rounds == [0, 0]


def shortened(totals):
    return {chain[: FRAME_LIMIT - 16]: size for chain, size in totals.items()}
