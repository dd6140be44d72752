"""Reads the data in a page without a browser, as unpack.js does."""

import base64
import json
import re
import zlib
from collections import Counter

PEAK, OOM, ASKED, COARSE, SUMMED, END = (1 << bit for bit in range(6))


def read_column(data):
    """An unknown number is None."""
    values, value, code, shift = [], 0, 0, 0
    for byte in data:
        code, shift = code | (byte & 127) << shift, shift + 7
        if byte < 128:
            value += ~(code >> 1) if code & 1 else code >> 1
            values.append(value - 1 if value else None)
            code = shift = 0
    return values


def read_pack(text):
    tree, _, data = zlib.decompress(base64.b64decode(text)).partition(b"\0")

    def revive(fields):
        start, length = fields.get("column", (0, None))
        return fields if length is None else read_column(data[start : start + length])

    return json.loads(tree, object_hook=revive)


def processes_in(page):
    """Those that the page's text shows in full, the most urgent first."""
    return list(map(read_pack, re.findall(r'data-pack id="process-\d+">([^<]*)<', page)))


def main_device(process):
    index = process["report"]["main_device"]
    return next(device for device in process["devices"] if device["index"] == index)


def last_row_with(device, flag):
    return max(row for row, flags in enumerate(device["rows"]["flags"]) if flags & flag)


def bands_at(device, stacking, row, key="name"):
    sums = Counter()
    for band in device["stackings"][stacking]:
        sums[band[key]] += band["bytes"][row]
    return +sums


def records_at(device, row):
    """The positions in the block history of a moment's blocks."""
    history, number = device["blockHistory"], device["rows"]["moment"][row]
    spans = enumerate(zip(history["first"], history["span"], strict=True))
    return [i for i, (first, span) in spans if first <= number < first + span]
