"""Runs `cutrace diff`, and checks the sums of every document that it reads."""

import json

from support.harness import MIB, cutrace


def assert_sums(rows, before, after):
    assert sum(row["before_bytes"] for row in rows) == before
    assert sum(row["after_bytes"] for row in rows) == after
    for row in rows:
        assert row["growth_bytes"] == row["after_bytes"] - row["before_bytes"]
        if "parts" in row:
            assert_sums(row["parts"], row["before_bytes"], row["after_bytes"])


def diff_json(before, after, *options, status=0):
    document = json.loads(cutrace("diff", before, after, "--json", *options, status=status).stdout)
    for process in document["processes"]:
        for device in process["devices"]:
            old, new = device["before"], device["after"]
            peaks = old["peak_allocated_bytes"], new["peak_allocated_bytes"]
            assert device["growth_bytes"] == peaks[1] - peaks[0]
            assert_sums(device["sites"], *peaks)
            if device["other_sites"] is not None:
                assert_sums(device["other_sites"], old["other_bytes"], new["other_bytes"])
    return document


def diff_text(before, after, *options, status=0):
    """With each run of spaces made one."""
    lines = cutrace("diff", before, after, *options, status=status).stdout.splitlines()
    return "\n".join(" ".join(line.split()) for line in lines)


def only_device(document):
    (process,) = document["processes"]
    (device,) = process["devices"]
    return device


def mebibytes(rows):
    """Sorted (name, before, after) of each row."""
    return sorted(
        (row["name"] or "", row["before_bytes"] / MIB, row["after_bytes"] / MIB) for row in rows
    )


def changes(document):
    (process,) = document["processes"]
    return {change["name"]: (change["before"], change["after"]) for change in process["changes"]}


def write_tree(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
