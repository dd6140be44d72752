"""Writes traces by the format's page, for what no program here could record: a thousand hosts,
labels, the events and records of a later cutrace, a file past a limit."""

import struct

import zstandard
from xxhash import xxh3_64_intdigest as hash_of

from support.format_reader import (
    BATCH,
    CACHE_VERSION,
    CHECKPOINT,
    EXTRA_FIELDS,
    LABELLED_KINDS,
    RING,
    SCHEMA,
    SUMMARY,
    WORD,
    Cursor,
    Event,
)

SALT = 7
ALLOC, FREE, FAILURE, EXIT, RANGE, FRAME, SYMBOL, STACK, NOTE, DEVICE = 3, 4, 10, 28, *range(31, 37)
TENSOR, TENSOR_FREE, SAMPLE, LOST, TROUBLE, LABEL = 1, 2, 24, 26, 27, 37
PYTHON = 32
AWAITED = 2
FORWARD_CALLER = 8


def v(*values):
    out = bytearray()
    for value in values:
        while value > 0x7F:
            out.append(value & 0x7F | 0x80)
            value >>= 7
        out.append(value)
    return bytes(out)


def z(difference):
    signed = (difference + WORD // 2) % WORD - WORD // 2
    return v(signed << 1 ^ signed >> 63)


def texts(*values):
    encoded = (value if isinstance(value, bytes) else value.encode() for value in values)
    return b"".join(v(len(value)) + value for value in encoded)


def event(kind, payload=b"", **fields):
    return Event(**dict.fromkeys(Event._fields, 0) | fields | {"kind": kind, "payload": payload})


def note(key, value):
    return event(NOTE, texts(key, value))


def label(number, fields):
    """Defines a label from a dictionary of field numbers. A value is a number, a list of them, a
    text, or the bytes to store."""
    values = (
        v(value) if isinstance(value, int) else v(*value) if isinstance(value, list) else value
        for value in fields.values()
    )
    payload = b"".join(v(key) + texts(value) for key, value in zip(fields, values, strict=True))
    return event(LABEL, payload, label=number)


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


def label_column(events, field):
    column, last = bytearray(v(0)), {}
    for item in events:
        if item.kind in LABELLED_KINDS:
            column += z(getattr(item, field) - last.get(item.stack % 4096, 0))
            last[item.stack % 4096] = getattr(item, field)
    return column


def batch(events):
    """With no links. An event with no time has the one before's."""
    columns, time, address, totals = [bytearray() for _ in range(12)], 0, 0, {}
    for item in events:
        columns[0].append(item.kind | (0xC0 if item.kind <= TENSOR_FREE else 0x40))
        columns[1] += v(item.device, item.thread, item.flags)
        columns[2] += v(max(item.time - time, 0))
        time = max(time, item.time)
        if item.kind > TENSOR_FREE:
            columns[10] += v(item.stack, item.address, item.size, item.a, item.b, len(item.payload))
            columns[11] += item.payload
            continue
        a, b = totals.get(item.device, (0, 0))
        a += item.size if item.kind == TENSOR else -item.size
        free_link = v(0) * (item.kind == TENSOR_FREE)
        values = v(item.stack), v(0), v(item.size), v(0), z(item.address - address), free_link
        for column, value in enumerate([*values, z(item.a - a) + z(item.b - b)], 3):
            columns[column] += value
        address, totals[item.device] = item.address, (item.a, item.b)
    if any(item.label or item.module for item in events):
        columns.append(label_column(events, "label"))
    if any(item.module for item in events):
        columns.append(label_column(events, "module"))
    return v(len(columns), *map(len, columns)) + b"".join(columns)


def chunk(sequence, raw, kind=BATCH, time=0, oldest=1, next_event=0, salt=SALT):
    body = zstandard.compress(raw, 1)
    fields = kind, len(body), len(raw), sequence, oldest, time, next_event, hash_of(body, salt)
    front = struct.pack("<4s3I5Q", b"CTck", *fields)
    return front + struct.pack("<Q", hash_of(front, salt)) + body


def changed_checkpoint(state, fields, cache):
    counts = (len(fields(record, [0] * state.counts.get(record, 0))) for record in EXTRA_FIELDS)
    sections = [(SCHEMA, v(CACHE_VERSION + (cache is not None), *counts))]
    for kind, cursor in state.sections[1:]:
        content, done = b"", 0
        for record, start, end in cursor.extras:
            numbers = Cursor(cursor.data[start:end]).rest("v")
            content, done = content + cursor.data[done:start] + v(*fields(record, numbers)), end
        is_replaced = kind in (9, 10, 12, 13) and cache is not None
        sections.append((kind, cache if is_replaced else content + cursor.data[done:]))
    return b"".join(v(kind) + texts(content) for kind, content in sections)


def with_other_checkpoints(trace, fields=lambda record, numbers: numbers, cache=None, more=b""):
    """A format 2 trace that exited, as another cutrace would have written it. `fields` replaces a
    record's extra fields. `cache` is the content of each cached section in the cache's next
    version. `more` ends each checkpoint."""
    out = trace.data[:RING]
    for old in trace.chunks:
        raw = trace.unpack(old)
        if old.type == CHECKPOINT:
            raw = changed_checkpoint(trace.read(old), fields, cache) + more
        place = old.time, old.oldest, old.next_event, trace.identity.salt
        out += chunk(old.sequence, raw, old.type, *place)
    return out


def sealed(body):
    return v(hash_of(body), len(body)) + body


def summary(failures):
    """Of a process that exited, with no figures."""
    return sealed(v(0, 0, 0, 1, 0, 0, 0, failures, 0, 0, 0) + texts("") + v(0, 0, 0))


def header(
    rank=None,
    host="node",
    job="job",
    ring_size=1 << 26,
    last=bytes(4),
    summary=b"",
    start=1,
    world=-1,
    version=2,
):
    """`last` is the identity from `ending` on."""
    ranks = (0, 0) if rank is None else (rank + 1, world + 1)
    identity = v(SALT, ring_size, RING + ring_size, 0, 1000 + (rank or 0), 0, 0, *ranks, start, 1)
    identity += texts(host, job) + v(1) + last
    front = b"CUTRACE\n" + struct.pack("<Q", version) + sealed(identity)
    return (front.ljust(SUMMARY, b"\0") + summary).ljust(RING, b"\0")


def trace(*batches, **identity):
    """A process that exited after these lists of events. It has no summary."""
    chunks = (
        chunk(sequence, batch(events), time=events[0].time)
        for sequence, events in enumerate([*batches[:-1], [*batches[-1], event(EXIT)]], 1)
    )
    return header(**identity) + b"".join(chunks)
