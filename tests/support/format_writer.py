"""Writes traces by docs/trace-format.md, for what no program here could record: a thousand hosts,
the events of a later cutrace, a file past a limit."""

import struct

import zstandard
from xxhash import xxh3_64_intdigest as hash_of

from support.format_reader import BATCH, RING, Event

SALT = 7
ALLOC, FREE, FAILURE, EXIT, RANGE, FRAME, SYMBOL, STACK, NOTE, DEVICE = 3, 4, 10, 28, *range(31, 37)
SAMPLE, LOST, TROUBLE = 24, 26, 27
PYTHON = 32
AWAITED = 2


def v(*values):
    out = bytearray()
    for value in values:
        while value > 0x7F:
            out.append(value & 0x7F | 0x80)
            value >>= 7
        out.append(value)
    return bytes(out)


def texts(*values):
    encoded = (value if isinstance(value, bytes) else value.encode() for value in values)
    return b"".join(v(len(value)) + value for value in encoded)


def event(kind, payload=b"", **fields):
    return Event(**dict.fromkeys(Event._fields, 0) | fields | {"kind": kind, "payload": payload})


def note(key, value):
    return event(NOTE, texts(key, value))


def python_site(number, file, function):
    """Defines a frame and a stack, both with this id, and with it as their line."""
    return [
        event(FRAME, texts(file, function, function), flags=PYTHON, address=number, size=number),
        event(STACK, v(number * 2), address=number),
    ]


def stack(number, *frames, caller=0, flags=0):
    """Defines a stack and its frames, innermost first: (binary, function) for a native one, and
    (file, function, line) for Python's."""
    ids = range(number * 100, number * 100 + len(frames))
    events = [
        event(FRAME, texts(file, function, ""), flags=PYTHON * len(line), address=i, size=sum(line))
        for i, (file, function, *line) in zip(ids, frames, strict=True)
    ]
    fields = {"address": number, "size": flags, "a": caller, "b": sum(len(f) == 2 for f in frames)}
    return [*events, event(STACK, v(*(2 * i for i in ids)), **fields)]


def batch(events):
    """Of any kinds but the tensor ones. An event with no time has the one before's."""
    columns, time = [bytearray() for _ in range(12)], 0
    for item in events:
        columns[0].append(item.kind | 0x40)
        columns[1] += v(item.device, item.thread, item.flags)
        columns[2] += v(max(item.time - time, 0))
        columns[10] += v(item.stack, item.address, item.size, item.a, item.b, len(item.payload))
        columns[11] += item.payload
        time = max(time, item.time)
    return v(len(columns), *map(len, columns)) + b"".join(columns)


def chunk(sequence, raw, kind=BATCH, time=0):
    body = zstandard.compress(raw, 1)
    fields = kind, len(body), len(raw), sequence, 1, time, 0, hash_of(body, SALT)
    front = struct.pack("<4s3I5Q", b"CTck", *fields)
    return front + struct.pack("<Q", hash_of(front, SALT)) + body


def sealed(body):
    return v(hash_of(body), len(body)) + body


def summary(failures):
    """Of a process that exited, with no figures."""
    return sealed(v(0, 0, 0, 1, 0, 0, 0, failures, 0, 0, 0) + texts(""))


def header(
    rank=None, host="node", job="job", ring_size=1 << 26, later=b"", summary=b"", start=1, world=-1
):
    ranks = (0, 0) if rank is None else (rank + 1, world + 1)
    identity = v(SALT, ring_size, RING + ring_size, 0, 1000 + (rank or 0), 0, 0, *ranks, start, 1)
    identity += texts(host, job) + v(1) + later
    front = b"CUTRACE\n" + struct.pack("<Q", 1) + sealed(identity)
    return (front.ljust(3072, b"\0") + summary).ljust(RING, b"\0")


def trace(*batches, **identity):
    """A process that exited after these lists of events. It has no summary."""
    chunks = (
        chunk(sequence, batch(events), time=events[0].time)
        for sequence, events in enumerate([*batches[:-1], [*batches[-1], event(EXIT)]], 1)
    )
    return header(**identity) + b"".join(chunks)
