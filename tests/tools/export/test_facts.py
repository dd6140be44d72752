"""Shapes, dtypes, modules and holders in the CSV and in a snapshot."""

import pickle
import pickletools
import random

from support import format_writer as forge
from support.bundling import bundle
from support.exported import PEAKS, TOTALS, VIEWER_OPCODES, exported, figures, stacks
from support.facts_output import FACTS, table
from support.harness import MIB
from support.labelled import (
    BASE,
    FAILED_REQUEST,
    FAILED_STEP,
    GLOBAL,
    HIDDEN,
    LOGITS,
    LOSS,
    MLP,
    OF_DUMP,
    OUTPUTS,
    Scene,
    failed_step,
)
from support.snapshot_output import report


def facts(rows, event, kind="tensor"):
    chosen = (row for row in rows if (row["event"], row["kind"]) == (event, kind))
    return [tuple(row[name] for name in FACTS) for row in chosen]


def test_every_row_of_a_block_has_its_facts(tmp_path):
    rows = table(failed_step().save(tmp_path))
    assert list(rows[0])[-7:] == ["stack", "site", "callers", *FACTS]
    assert facts(rows, "alloc") == FAILED_STEP
    assert facts(rows, "free") == [FAILED_STEP[i] for i in (0, 4, 1)]
    assert facts(rows, "oom", "") == [FAILED_REQUEST]
    assert facts(rows, "alloc", "segment") == [("",) * 4]


def test_a_window_has_the_walks_in_it_and_that_of_its_oom(tmp_path):
    scene = failed_step()
    before_dump = scene.time
    scene.walk(OF_DUMP, {2: scene.label(holder=GLOBAL, path="best", owner="__main__")})
    path = scene.save(tmp_path)

    def holders(event, *options):
        return [holder for *_, holder in facts(table(path, *options), event)]

    at_oom = [holder for *_, holder in FAILED_STEP]
    lost, best = "no holder found", "held by best, global of __main__"
    assert holders("alloc") == ["", OUTPUTS, lost, best, "", lost]
    assert holders("alloc", f"--to={before_dump}us") == at_oom
    assert holders("alloc", "--to=oom") == at_oom[:-1]
    assert holders("alloc", "--to=6ms") == [""] * 4
    assert holders("held", f"--from={before_dump + 1}us", f"--to={before_dump + 1}us") == [
        LOSS,
        lost,
        "",
    ]


def test_blocks_from_a_checkpoint_have_their_facts(tmp_path):
    chance = random.Random(0)
    noise = [forge.event(forge.SAMPLE, a=chance.getrandbits(63), time=10**6) for _ in range(8000)]
    path, printed = bundle(failed_step().save(tmp_path, *[noise] * 20), "--max-size=1M")
    assert "old events dropped" in printed
    assert facts(table(path), "held") == [FAILED_STEP[2], (*FAILED_STEP[3][:3], ""), FAILED_STEP[5]]


def test_a_modules_name_stays_text_in_a_spreadsheet(tmp_path):
    scene = Scene()
    for place, name in enumerate(["=1+1", " @SUM(A1)", "-1", '"a",=1"', "\r\n=1", b"\xff"]):
        scene.tensor(place, module=scene.label(module=name))
    scene.tensor(9, label=(1 << 24) - 1, module=(1 << 32) - 1)
    cells = [module for _, _, module, _ in facts(table(scene.save(tmp_path)), "alloc")]
    assert cells == ["'=1+1", "' @SUM(A1)", "'-1", '"a",=1"', r"\x0d\x0a=1", r"\xff", ""]


def test_a_snapshot_has_metadata_on_entries_and_frames_on_blocks(tmp_path):
    file = exported(failed_step().save(tmp_path), tmp_path, "--to=oom")
    assert {opcode.name for opcode, _, _ in pickletools.genops(file.read_bytes())} <= VIEWER_OPCODES
    snapshot = pickle.loads(file.read_bytes())
    (entries,), (segment,) = snapshot["device_traces"], snapshot["segments"]
    told = [
        [f"shape: {LOGITS}", "module: lm_head"],
        [f"shape: {HIDDEN}", f"module: {MLP}", f"holder: {OUTPUTS}"],
        ["dtype: float32", f"holder: {LOSS}"],
        [f"shape: {LOGITS}", "module: Net", "holder: no holder found"],
        [f"shape: {HIDDEN}"],
    ]
    shown = [e["user_metadata"].split("\n  ") for e in entries if e["action"] in ("alloc", "oom")]
    assert shown == [*told, told[0]]
    assert all([frame["name"] for frame in entry["frames"]] == ["step"] for entry in entries)
    assert [
        (block["address"], [f"{frame['filename']}: {frame['name']}" for frame in block["frames"]])
        for block in segment["blocks"][:-1]
    ] == [(BASE + i * MIB, [*lines, "/w/train.py: step"]) for i, lines in enumerate(told[1:])]


def test_facts_are_no_frames_when_a_snapshot_is_read_again(tmp_path):
    """After --from, only the blocks at the end have the stacks."""
    source = failed_step().save(tmp_path)
    before = report(source)
    assert figures(report(exported(source, tmp_path)), TOTALS + PEAKS) == figures(
        before, TOTALS + PEAKS
    )
    (device,) = report(exported(source, tmp_path, "--from=1"))["devices"]
    assert stacks(device["live_sites"]) == stacks(before["devices"][0]["live_sites"])
