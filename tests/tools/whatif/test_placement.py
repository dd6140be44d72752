"""Where segments go, in the replay and on the simulated device, against real GPUs' histories.

A history is a list of ("+" or "-", address, bytes). `pytest -rP` shows the figures that
docs/contributing/accuracy.md gives.
"""

import json
import os
import pickle
import random
import subprocess
import sys

import pytest
from support.harness import BUILD, MIB, ROOT
from support.simulated import PAGE, RUN, TESTS, Driver

SNAPSHOTS = ROOT.parent / "shared/snapshots"
STEP = 32 * MIB


class PlainData(pickle.Unpickler):
    def find_class(self, module, name):
        raise pickle.UnpicklingError(f"a snapshot names no class, and this has {module}.{name}")


def recorded(name):
    if not (SNAPSHOTS / name).exists():
        pytest.skip(f"the snapshots from real GPUs are not in {SNAPSHOTS}")
    with (SNAPSHOTS / name).open("rb") as file:
        entries = PlainData(file).load()["device_traces"][0]
    signs = {"segment_alloc": "+", "segment_free": "-"}
    return [(signs[e["action"]], e["addr"], e["size"]) for e in entries if e["action"] in signs]


def taking(*mib):
    return [("+", name, size * MIB) for name, size in enumerate(mib)]


def churn(seed):
    chance, live, history = random.Random(seed), [], []
    for name in range(600):
        pages = chance.choice([1, 10, chance.randint(5, 20), chance.randint(16, 200)])
        live.append((name, pages * PAGE))
        history.append(("+", *live[-1]))
        for _ in range(chance.randint(1, len(live)) if chance.random() < 0.04 else 0):
            history.append(("-", *live.pop(chance.randrange(len(live)))))
    return history


def moved(history, addresses):
    """The same history, with the new segments at these addresses."""
    addresses, now = iter(addresses), {}
    for sign, name, size in history:
        if sign == "+":
            now[name] = next(addresses)
        yield sign, now[name], size


def replay(history, driver, seed=0):
    """The replay's addresses, and the driver that it takes the history's own for."""
    lines = "".join(f"{sign} {address} {size}\n" for sign, address, size in history)
    command = [BUILD / "programs/placement", driver, str(seed)]
    *ranks, verdict = subprocess.check_output(command, input=lines, text=True).split()
    return [int(rank) * PAGE for rank in ranks], verdict


def simulate(history):
    settings = {"CUSIM_CAPACITY": "40G", "PYTHONPATH": str(TESTS)}
    command = [RUN, sys.executable, __file__]
    return json.loads(
        subprocess.check_output(
            command, input=json.dumps(history), text=True, env=os.environ | settings, timeout=60
        )
    )


def play_on_device(history):
    driver, now = Driver(), {}
    for sign, name, size in history:
        if sign == "+":
            now[name] = driver.get("cuMemAlloc_v2", size)
            yield now[name]
        else:
            driver.call("cuMemFree_v2", now[name])


LINUX = {"replay": lambda history: replay(history, "linux")[0], "device": simulate}


def share_in_order(history, addresses):
    """Of the pairs of a new segment and a live one, those that lie as they do in the history."""
    live, agree = {}, []
    for (sign, real, _), (_, made, _) in zip(history, moved(history, addresses), strict=True):
        if sign == "+":
            agree += [(other < real) == (live[other] < made) for other in live]
            live[real] = made
        else:
            del live[real]
    print(f"{sum(agree)} of {len(agree)} pairs in order")
    return sum(agree) / len(agree)


@pytest.mark.parametrize("place", LINUX)
@pytest.mark.parametrize("name", ["inference.pickle", "tiny.pickle"])
def test_segments_lie_mostly_in_a_linux_gpus_order(name, place):
    history = recorded(name)
    assert share_in_order(history, LINUX[place](history)) > 0.75
    assert replay(history, "linux")[1] == "linux"


def test_segments_lie_mostly_in_a_windows_gpus_order():
    history = recorded("windows-loop.pickle")
    addresses, verdict = replay(history, "windows")
    assert share_in_order(history, addresses) > 0.75
    assert verdict == "windows"


@pytest.mark.parametrize("place", LINUX)
def test_large_segments_go_down_in_steps_and_small_ones_fill_the_lowest_tail(place):
    first, second, third, *small = LINUX[place](taking(1026, 1032, 1044, 20, 2, 2, 28))
    assert first > second > third
    assert first % STEP == second % STEP == third % STEP == 0
    assert small == [
        second + 1032 * MIB,
        third + 1044 * MIB,
        third + 1046 * MIB,
        first + 1026 * MIB,
    ]


@pytest.mark.parametrize("place", LINUX)
def test_a_segment_in_the_tail_keeps_the_reservation(place):
    history = [*taking(1026, 30), ("-", 0, 1026 * MIB), ("+", 2, 500 * MIB), ("+", 3, 500 * MIB)]
    large, _, *later = LINUX[place](history)
    assert later == [large, large + 500 * MIB]


@pytest.mark.parametrize("place", LINUX)
def test_an_empty_reservation_goes_back_and_is_used_from_the_top(place):
    history = [*taking(4096, 4096), ("-", 0, 4096 * MIB), ("+", 2, 1024 * MIB)]
    freed, _, again = LINUX[place](history)
    assert again > freed + 2048 * MIB


@pytest.mark.parametrize("seed", range(3))
def test_the_windows_rule_takes_the_lowest_addresses_that_are_enough(seed):
    history, live = churn(seed), {}
    addresses, _ = replay(history, "windows")
    for sign, address, size in moved(history, addresses):
        if sign == "-":
            del live[address]
            continue
        lowest = addresses[0]
        for start in sorted(live):
            if start - lowest >= size:
                break
            lowest = start + live[start]
        assert address == lowest
        live[address] = size


def assert_apart(history):
    live = {}
    for sign, address, size in history:
        if sign == "-":
            del live[address]
        else:
            assert all(end <= address or address + size <= start for start, end in live.items())
            live[address] = address + size


@pytest.mark.parametrize("driver", ["linux", "windows"])
def test_each_seed_gives_another_order_of_the_same_driver(driver):
    history, orders = churn(0), set()
    for seed in range(8):
        addresses, _ = replay(history, driver, seed)
        assert_apart(moved(history, addresses))
        lowest = min(addresses) - PAGE
        placed = list(moved(history, [address - lowest for address in addresses]))
        assert replay(placed, driver)[1] == driver
        orders.add(tuple(sorted(range(len(addresses)), key=addresses.__getitem__)))
    assert len(orders) == 8


def test_the_device_repeats_its_order_and_the_replay_does_not_know_it():
    history = churn(1)
    placed = list(moved(history, simulate(history)))
    assert_apart(placed)
    assert share_in_order(placed, simulate(history)) == 1
    addresses, verdict = replay(placed, "linux")
    assert share_in_order(placed, addresses) < 0.95
    assert verdict == "linux"


def test_a_few_segments_that_rise_into_the_contexts_holes_name_no_driver():
    history = [("+", (1000 + 20 * i) * MIB, 20 * MIB) for i in range(15)]
    assert replay(history, "linux")[1] == "unknown"


if __name__ == "__main__":
    print(json.dumps(list(play_on_device(json.load(sys.stdin)))))
