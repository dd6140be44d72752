"""Exports a snapshot, and picks from a report what must survive that."""

import json

from support.harness import cutrace

# What the unpickler in the page of PyTorch's viewer handles, of those that could be written.
VIEWER_OPCODES = {
    *("PROTO", "STOP", "MARK", "EMPTY_DICT", "EMPTY_LIST", "SETITEMS", "APPEND", "TUPLE2"),
    *("BINUNICODE", "BININT", "BININT1", "LONG1", "NEWTRUE", "NEWFALSE"),
    *("BINGET", "LONG_BINGET", "LONG_BINPUT"),
}
TOTALS = ["live_bytes", "reserved_bytes", "stranded_bytes", "pending_bytes", "largest_hole_bytes"]
PEAKS = ["peak_allocated_bytes", "peak_reserved_bytes"]


def exported(source, folder, *options):
    cutrace("export", source, "-o", folder / "out.pickle", *options)
    return folder / "out.pickle"


def figures(process, keys):
    return [[device[key] for key in keys] for device in process["devices"]]


def stacks(sites):
    return sorted((site["bytes"], json.dumps(site["stack"])) for site in sites)
