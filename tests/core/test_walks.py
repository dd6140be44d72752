"""What a report makes of a walk's events, on written traces."""

import json

import pytest
from support import format_writer as forge
from support.bundling import bundle
from support.harness import GIB, MIB, cutrace

BASE, HOLDER, WALK, FAILURE, OF_TENSOR = 1 << 40, 38, 39, 10, 8
NEXT_FAILURE, LAST_FAILURE, DUMP = range(3)
AWAITED, BEGAN, COMPLETE, OUT_OF_TIME = 1, 2, 3, 4
SHAPE, DTYPE, KIND, PATH, OWNER, CONTAINER, LENGTH, ROLE, VIEW = 0, 3, 8, 9, 10, 11, 12, 13, 14
BFLOAT16, LOCAL, ATTRIBUTE, PARAMETER = 15, 1, 3, 1
PLAIN, SETUP = 1, 2


class Story:
    """Tensors of 4 MiB each, a microsecond apart."""

    def __init__(self):
        self.live, self.time = set(), 0
        self.events = [
            *forge.python_site(PLAIN, "/job/train.py", "main"),
            *forge.python_site(SETUP, "/v/site-packages/torch/nn/modules/module.py", "_apply"),
            forge.label(1, {DTYPE: BFLOAT16, SHAPE: [2, 1024, 1024]}),
            forge.label(2, {KIND: ATTRIBUTE, PATH: "self.outputs[*]", OWNER: "Net"} | LISTED),
            forge.label(3, {KIND: LOCAL, PATH: "model.weight", OWNER: "main", ROLE: PARAMETER}),
            forge.label(4, {KIND: LOCAL, PATH: "last", OWNER: "main", VIEW: 4096} | VIEWED),
            forge.event(forge.ALLOC, address=BASE, size=GIB, flags=1),
        ]

    def add(self, kind, payload=b"", **fields):
        self.time += 1
        self.events.append(forge.event(kind, payload, time=self.time, **fields))
        return self

    def totals(self):
        return {"a": len(self.live) * 4 * MIB, "b": GIB}

    def make(self, *slots, stack=PLAIN):
        for slot in slots:
            self.live.add(slot)
            self.add(forge.TENSOR, **place(slot), stack=stack, label=1, **self.totals())
        return self

    def free(self, slot):
        self.live.remove(slot)
        return self.add(forge.TENSOR_FREE, **place(slot), **self.totals())

    def fail(self, announced=AWAITED):
        self.add(WALK, address=NEXT_FAILURE, a=announced)
        card = forge.v(GIB + 1, 1, 1000)
        return self.add(FAILURE, card, flags=OF_TENSOR, size=2 * GIB, stack=PLAIN, **self.totals())

    def walk(self, subject, holders, end=COMPLETE, meanwhile=lambda: None):
        self.add(WALK, address=subject, a=BEGAN)
        meanwhile()
        for slot, label in holders.items():
            self.add(HOLDER, address=place(slot)["address"], label=label)
        return self.add(WALK, address=subject, a=end)

    def save(self, job):
        job.out.mkdir(exist_ok=True)
        (job.out / "node-1000.cutrace").write_bytes(forge.trace(self.events))
        return job


LISTED = {CONTAINER: "list", LENGTH: 3}
VIEWED = {DTYPE: BFLOAT16, SHAPE: [2, 1024]}


def place(slot):
    return {"address": BASE + slot * 4 * MIB, "size": 4 * MIB}


def by_path(rows):
    def name(row):
        return row["holder"]["path"] if row["holder"] else "freed" if row["freed"] else "none"

    return {name(row): (row["bytes"] // MIB, row["use"]) for row in rows}


@pytest.fixture
def failed(job):
    """Slot 3 looks like a weight and is not, and slot 4 is one and does not look it."""
    story = Story().make(0, 1, 2).make(3, stack=SETUP).make(4, 5, 6, 7).fail().free(6)
    holders = {0: 2, 1: 2, 2: 2, 3: 4, 4: 3, 7: 3}
    # Another thread takes slot 7's address during the walk.
    return story.walk(LAST_FAILURE, holders, meanwhile=lambda: story.free(7).make(7)).save(job)


def test_a_walk_amends_its_failure(failed):
    oom = failed.process()["oom"]
    assert oom["holder_search"] == "complete"
    assert by_path(oom["holders"]) == {
        "self.outputs[*]": (12, "other"),
        "last": (4, "other"),
        "model.weight": (4, "weights"),
        "none": (4, "other"),
        "freed": (8, "other"),
    }
    assert oom["uses"]["weights"] == 4 * MIB
    assert sum(oom["uses"].values()) == oom["allocated_bytes"] == 32 * MIB


def test_the_text_says_it_in_words(failed):
    rows = [" ".join(line.split()) for line in failed.text().splitlines()]
    assert (
        "12.00 MiB 3 x bfloat16[2,1024,1024] held by self.outputs (list of 3), attribute of Net; "
        "made at train.py:1 main"
    ) in rows
    view = "held by last, local of main; a view of 4.00 KiB, bfloat16[2,1024], keeps each whole"
    assert any(view in row for row in rows)


def test_a_checkpoint_keeps_all_of_it(failed):
    zipped, _ = bundle(failed.out, "--no-redact")
    (after,) = json.loads(cutrace("report", zipped, "--json").stdout)["processes"]
    assert after["oom"] == failed.process()["oom"]


@pytest.mark.parametrize(
    ("state", "name", "words"),
    [
        (AWAITED, "not_reached", "did not reach Python"),
        (7, "off", "CUTRACE_OFF"),
        (8, "too_many", "first few OOMs"),
        (9, "short_of_memory", "Host memory was too short"),
    ],
)
def test_the_report_says_why_there_was_no_walk(job, state, name, words):
    oom = Story().make(0).fail(state).save(job).process()["oom"]
    assert (oom["holder_search"], oom["holders"]) == (name, None)
    assert words in job.text().partition("HOLDERS: unknown\n")[2].splitlines()[0]


def test_a_walk_that_stops_early_keeps_what_it_found(job):
    Story().make(0, 1).fail().walk(LAST_FAILURE, {0: 2}, OUT_OF_TIME).save(job)
    assert by_path(job.process()["oom"]["holders"]).keys() == {"self.outputs[*]", "none"}
    assert "stopped at its deadline" in job.text()


def test_a_dumps_holders_last_until_the_next_tensor_and_its_roles_for_good(job):
    story = Story().make(0, 1).walk(DUMP, {0: 2, 1: 3})
    dumped = story.time
    story.make(2).save(job)
    (then,) = job.process("--at", f"{dumped}us")["devices"]
    (later,) = job.process("--at", "end")["devices"]
    assert by_path(then["live_holders"]).keys() == {"self.outputs[*]", "model.weight"}
    assert later["live_holders"] is None and "HOLDERS" not in job.text("--at", "end")
    assert then["live_uses"]["weights"] == later["live_uses"]["weights"] == 4 * MIB


def test_a_later_failure_does_not_inherit_the_holders(job):
    Story().make(0).fail().walk(LAST_FAILURE, {0: 2}).fail(8).save(job)
    process = job.process()
    assert process["first_oom"]["holders"] and process["oom"]["holders"] is None
