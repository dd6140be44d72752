"""A long batch with nothing to redact keeps its encoding. One with anything to hide does not."""

import struct

import pytest
from support import format_writer as writer
from support.bundling import bundle, every_byte, traces_in
from support.format_reader import BATCH, Cursor, Trace
from support.format_writer import EXIT, RANGE, TENSOR, TENSOR_FREE, chunk, event, header, texts, v

SECRET = "/srv/zebra-project/data"
PAYLOAD = 11
UNKNOWN_KIND, HOST_SAMPLE = 63, 25


def tensors(label=0):
    """Enough to be worth keeping as they are."""
    block = {"address": 4096, "size": 512, "b": 1 << 21}
    return [event(TENSOR, a=512, label=label, **block), event(TENSOR_FREE, **block)] * 5000


def with_columns(change):
    cursor = Cursor(writer.batch(tensors()))
    columns = change([cursor.take(size) for size in cursor.read("v*")])
    return v(len(columns), *map(len, columns)) + b"".join(columns)


def bundled(folder, *batches):
    path = folder / "long.cutrace"
    batches = [*batches, writer.batch([event(EXIT)])]
    path.write_bytes(header() + b"".join(chunk(i, raw) for i, raw in enumerate(batches, 1)))
    return bundle(path)[0]


def batches_in(output):
    trace = Trace(*traces_in(output))
    return trace, [item for item in trace.chunks if item.type == BATCH]


def test_a_batch_with_nothing_to_redact_is_kept(tmp_path):
    raw = writer.batch([*tensors(), event(HOST_SAMPLE, v(3), a=4096)])
    trace, batches = batches_in(bundled(tmp_path, raw))
    assert trace.unpack(batches[0]) == raw


HIDING_PLACES = {
    "a range": lambda: writer.batch([*tensors(), event(RANGE, texts(SECRET), b=1)]),
    "a note": lambda: writer.batch([*tensors(), writer.note("later", SECRET)]),
    "a later event": lambda: writer.batch([*tensors(), event(UNKNOWN_KIND, texts(SECRET))]),
    "a later field": lambda: writer.batch([*tensors(), event(HOST_SAMPLE, v(3) + texts(SECRET))]),
    "a later column": lambda: with_columns(lambda old: [*old, b"", b"", SECRET.encode()]),
    "a column's end": lambda: with_columns(lambda old: [*old[:PAYLOAD], SECRET.encode()]),
    "the batch's end": lambda: writer.batch(tensors()) + SECRET.encode(),
}


@pytest.mark.parametrize("place", HIDING_PLACES)
def test_no_text_passes_in_a_long_batch(tmp_path, place):
    output = bundled(tmp_path, HIDING_PLACES[place]())
    assert b"zebra" not in every_byte(output)
    trace, batches = batches_in(output)
    assert trace.read(batches[0])[:10000] == tensors()


def test_no_frame_that_zstd_would_skip_passes(tmp_path, monkeypatch):
    compress = writer.zstandard.compress
    skipped = struct.pack("<2I", 0x184D2A50, len(SECRET)) + SECRET.encode()
    monkeypatch.setattr(writer.zstandard, "compress", lambda *given: compress(*given) + skipped)
    output = bundled(tmp_path, writer.batch(tensors()))
    assert b"zebra" not in every_byte(output)
    trace, batches = batches_in(output)
    assert trace.read(batches[0]) == tensors()


def test_a_label_is_defined_before_a_long_batch_uses_it(tmp_path):
    definition = writer.batch([writer.label(1, {1: [128]})])
    trace, batches = batches_in(bundled(tmp_path, definition, writer.batch(tensors(label=1))))
    first, second, *_ = trace.read(batches[0])
    assert [(item.kind, item.label) for item in (first, second)] == [(writer.LABEL, 1), (TENSOR, 1)]
