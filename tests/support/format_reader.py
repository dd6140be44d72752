"""A second reader of traces, written from docs/contributing/trace-format.md alone.

It reads both formats and skips nothing: it asserts that every byte of a chunk is one that the page
describes, so a test fails when the writer adds anything else.
format_totals.py gives the events their meaning.
"""

import re
import struct
from collections import namedtuple
from functools import cache
from pathlib import Path
from types import SimpleNamespace

import zstandard
from xxhash import xxh3_64_intdigest as hash_of

WORD = 1 << 64
INDEX, SUMMARY, RING = 2048, 3072, 4096
BATCH, CHECKPOINT = 1, 2
LABELLED_KINDS = 1, 3, 5, 10, 37, 38
SCHEMA, CACHE_VERSION = 11, 1
PAYLOADS = {25: "v", 31: "text", 33: "text", 35: "pair", 36: "pair"}

Event = namedtuple(
    "Event",
    "kind flags device thread stack time address size a b payload label module",
    defaults=[0, 0],
)
Chunk = namedtuple("Chunk", "type size raw_size sequence oldest time next_event hash offset")
Sample = namedtuple("Sample", "time allocated reserved stranded largest_hole")

# A field is NAME, which is a `v`, or NAME:READER, or NAME:READER* for a list. A reader is one of
# these records or a method of Cursor.
RECORDS = {
    "identity": """salt ring_size size_limit queue_size pid pid_space process_start rank:optional
        world_size:optional start_unix_ns start_monotonic_ns host:text job:text job_is_given""",
    "summary": """last_chunk time events exited device:optional peak_allocated:optional
        peak_reserved:optional failures failure_time requested allocations_since
        failure_site:text""",
    "gpu": "key bytes",
    "run": """time exited coverage:coverage interval_width failure_count failures:failed_at*
        allocations_since_failure host:host steps ranges:range* open_ranges:open_range*""",
    "failed_at": "device sample:sample",
    "range": "name:text times peak_allocated",
    "open_range": "owner depth index",
    "device": """index has_tensors tensor_bytes pending_bytes segment_bytes fresh_bytes
        direct_bytes pool_idle_bytes allocated_gap:z reserved_gap:z peak_reserved changed peak_time
        peak:totals intervals:interval*""",
    "failure": """ordinal attempt requested stack thread flags capacity:optional free:optional
        this_process:optional other_processes:optional deadline profile:profile""",
    "surroundings": "lacks_steps captures host_kills host_kill_time peers:peer*",
    "peer": "pid rank:optional bytes is_listed",
    "coverage": """events lost mismatches recovered troubles saw_driver saw_tensors saw_native
        saw_python""",
    "host": "resident peak_resident available cgroup_used cgroup_limit cgroup_kills",
    "totals": "allocated reserved stranded:optional pending other other_idle",
    "interval": "highest:sample lowest:sample most_reserved:sample end:sample",
    "site": "stack bytes:z blocks smallest largest oldest newest_after:z",
    "profile": """device has_tensors time totals:totals largest_hole:optional coverage:coverage
        sites:site* other_sites:site* pinned_count pinned:segment* step ranges:text managed
        pinned_host host:host""",
    "segment": "address size stranded is_page sites:site*",
    "undo": "thread region:region",
    "frame": "file:text function:text qualified_name:text",
    "pair": "key:text value:text",
    "card": "capacity:optional free:optional pid",
    "process": "pid bytes",
    "steps": """device pressure:pressure allocations level floor:optional peak last_drop
        last_forward last_backward previous_began previous_backward first_forward_time
        first_optimizer_time window_end traits outer:series inner:series clock:series""",
    "pressure": "retrying pending delays most_pending pending_stack sampled untraced",
    "evidence": """slot outer:series inner:series clock:series traits saw_backward
        working_since:optional first_optimizer_time weights gradients optimizer activations
        temporaries other failed:study sites:study* largest:large_block* captured_sites:site*
        pins:site* captured captured_idle split other_streams touched in_capture pressure:pressure
        peers:peer*""",
    "study": """site:site phase use trained outer:survival inner:survival clock:survival
        from_failed_attempt weight_sized usual_steps usual_size largest_ever largest_now records
        collected""",
    "survival": "this_step previous_step earlier slices generations",
    "large_block": "size born stack",
    "sets": "slot sets:set* varying:site_shapes*",
    "updates": "count last_pass most_passes backward_pass backward_thread",
    "calls": "slot has_updates updates:updates rows bytes caller has_trained",
    "set": "stack label module holder kind bytes blocks",
    "site_shapes": "stack state dtype:optional dimensions:dimension*",
    "dimension": "least most_after:z",
}

# The records that a schema counts extra fields for, in its order, and those fields.
EXTRA_FIELDS = {
    "device": "asleep_bytes unmapped_bytes most_unmapped peak_asleep newest_tensor",
    "failure": "asleep rounding:optional label module walk",
    "region": "label module",
    "run": "walk_time walk announced_walk",
} | dict.fromkeys("surroundings coverage host totals sample site profile segment".split(), "")
EXTRA_FIELDS |= {"range": "", "peer": ""}

# In format 1 a header's record may end before any of these groups.
LAST_GROUPS = {
    "identity": ["ending trimming damage", "is_packed"],
    "summary": ["host_kill_time gpus:gpu*", "loss"],
}


class Cursor:
    """`counts` is a checkpoint's schema, by record; without one, this reads format 1."""

    def __init__(self, data, counts=None):
        self.data, self.at, self.counts = data, 0, counts
        self.extras = []  # the record, start and end of each run of extra fields
        self.last_sample = Sample(0, 0, 0, 0, 0)
        self.last_region = SimpleNamespace(address=0, size=0, born=0, link=0)
        self.last_statistics = SimpleNamespace(seen=0, time=0, level=0)

    def done(self):
        return self.at == len(self.data)

    def take(self, length):
        self.at += length
        assert self.at <= len(self.data)
        return self.data[self.at - length : self.at]

    def v(self):
        value = shift = 0
        while True:
            byte = self.data[self.at]
            self.at += 1
            value |= (byte & 0x7F) << shift
            if byte < 0x80:
                return value
            shift += 7

    def optional(self):
        value = self.v()
        return value - 1 if value else None

    def z(self):
        value = self.v()
        return (value >> 1) ^ -(value & 1)

    def after(self, previous):
        return (previous + self.z()) % WORD

    def text(self):
        return self.take(self.v()).decode(errors="backslashreplace")

    def sample(self):
        self.last_sample = Sample(*map(self.after, self.last_sample))
        return self.last_sample

    def series(self):
        series = self.fields("kind flags anchor began step_began count stride")
        level = (0, 0, 0)

        def steps(count):
            nonlocal level
            return [level := tuple(map(self.after, level)) for _ in range(count)]

        series.stretches = steps(self.v())
        assert len(series.stretches) == -(-series.count // max(series.stride, 1))
        *series.recent, series.current = steps(min(series.count, 32) + 1)
        return series

    def statistics(self):
        last = self.last_statistics
        self.last_statistics = site = self.fields("stack phase trained")
        site.seen, site.time, site.level = map(self.after, (last.seen, last.time, last.level))
        site.largest = self.v()
        site.highest, site.largest_ever = self.after(site.largest), self.after(site.largest)
        site.records, site.collected, site.steps = self.v(), self.v(), self.v()
        site.sizes = [self.v() for _ in range(min(site.steps, 15))]
        return site

    def region(self):
        last = self.last_region
        self.last_region = region = self.fields("role flags serial device")
        region.address = self.after(last.address + last.size)
        region.size, region.stack = self.v(), self.v()
        region.born, region.link = self.after(last.born), self.after(last.link)
        region.stream = self.v() if region.role else 0
        region.live = self.v() if region.role in (2, 6) else 0
        return region

    def fields(self, layout):
        pairs = (field.partition(":")[::2] for field in layout.split())
        return SimpleNamespace(**{name: self.read(reader or "v") for name, reader in pairs})

    def read(self, reader):
        if reader.endswith("*"):
            return [self.read(reader[:-1]) for _ in range(self.v())]
        record = self.fields(RECORDS[reader]) if reader in RECORDS else getattr(self, reader)()
        if reader in EXTRA_FIELDS:
            self.read_extra_fields(reader, record)
        return record

    def read_extra_fields(self, reader, record):
        start, known = self.at, EXTRA_FIELDS[reader].split()
        if self.counts is None:
            count = 0 if self.done() else {"device": 4, "failure": 2}.get(reader, 0)
        else:
            count = self.counts.get(reader, 0)
        assert count <= len(known), f"a {reader} has fields that the page does not describe"
        for number, field in enumerate(known):
            vars(record).update(vars((self if number < count else Cursor(b"\0")).fields(field)))
        self.extras.append((reader, start, self.at))

    def rest(self, reader):
        items = []
        while not self.done():
            items.append(self.read(reader))
        return items


def whole(data, reader):
    cursor = Cursor(data)
    record = cursor.read(reader)
    assert cursor.done(), f"{len(data) - cursor.at} bytes follow a {reader}"
    return record


def sealed(data, reader, version):
    """The identity or the summary, from its place in the header up to the next part's."""
    outer = Cursor(data)
    expected, body = outer.v(), outer.take(outer.v())
    if hash_of(body) != expected:
        return None
    cursor = Cursor(body)
    record = cursor.read(reader)
    for fields in LAST_GROUPS[reader]:
        if version > 1 or not cursor.done():
            vars(record).update(vars(cursor.fields(fields)))
    if reader == "identity":
        assert not any(data[outer.at :])
        vars(record).setdefault("is_packed", hasattr(record, "ending"))
    assert cursor.done(), f"{len(body) - cursor.at} bytes follow the {reader}"
    return record


@cache
def label_fields():
    """From the page's own table, so that a new field needs no change here."""
    page = (Path(__file__).parents[2] / "docs/contributing/trace-format.md").read_text()
    rows = re.findall(r"\| (\d+) \| `(\w+)` \| (Number|List|Text) \|", page)
    return {int(number): (name, kind) for number, name, kind in rows}


def read_label(payload):
    label, cursor = {}, Cursor(payload)
    while not cursor.done():
        (name, kind), value = label_fields()[cursor.v()], cursor.take(cursor.v())
        if kind == "Text":
            label[name] = value.decode(errors="backslashreplace")
        else:
            label[name] = whole(value, "v") if kind == "Number" else Cursor(value).rest("v")
    return label


def read_payload(event):
    """Asserts that the page describes all of it."""
    cursor = Cursor(event.payload)
    if event.kind == 37:
        return read_label(event.payload)
    if event.kind == 10:
        return cursor.read("card"), cursor.rest("process")
    if event.kind == 32:
        frame, operators = cursor.read("frame"), cursor.rest("text")
        assert len(operators) <= 1
        return frame
    if event.kind == 34:
        return cursor.rest("v")
    if event.kind in PAYLOADS and (event.payload or event.kind != 31):
        return whole(event.payload, PAYLOADS[event.kind])
    assert not event.payload, f"an event of kind {event.kind} has a payload"
    return None


def add_labels(events, column, field):
    last = {}
    for index in range(column.v(), len(events)):
        if events[index].kind in LABELLED_KINDS:
            slot = events[index].stack % 4096
            last[slot] = column.after(last.get(slot, 0))
            events[index] = events[index]._replace(**{field: last[slot]})


def read_batch(data):
    cursor = Cursor(data)
    columns = [Cursor(cursor.take(length)) for length in cursor.read("v*")]
    kinds, context, times, stacks, size_links, sizes, address_links, addresses = columns[:8]
    free_links, totals, fields, payloads, *labels = columns[8:]
    device = thread = flags = time = last_address = 0
    events, tensors, last_totals = [], [], {}
    for byte in kinds.take(len(kinds.data)):
        kind = byte & 0x3F
        if byte & 0x40:
            device, thread, flags = context.v(), context.v(), context.v()
        time += times.v()
        if kind > 2:
            stack, *values, length = (fields.v() for _ in range(6))
            events.append(
                Event(kind, flags, device, thread, stack, time, *values, payloads.take(length))
            )
            continue
        if kind == 2 and (link := free_links.v()):
            stack, size, address = tensors[-link].stack, tensors[-link].size, tensors[-link].address
        else:
            stack = stacks.v()
            size = tensors[-link].size if (link := size_links.v()) else sizes.v()
            if link := address_links.v():
                address = tensors[-(link // 2)].address + link % 2 * tensors[-(link // 2)].size
            else:
                address = last_address = addresses.after(last_address)
        a, b = last_totals.get(device, (0, 0))
        a = (a + (size if kind == 1 else -size)) % WORD
        if byte & 0x80:
            a, b = totals.after(a), totals.after(b)
        last_totals[device] = a, b
        tensors.append(Event(kind, flags, device, thread, stack, time, address, size, a, b, b""))
        events.append(tensors[-1])
    for column, field in zip(labels, ("label", "module"), strict=False):
        if column.data:
            add_labels(events, column, field)
    for event in events:
        read_payload(event)
    assert cursor.done() and all(column.done() for column in columns)
    return events


def sections_of(data):
    cursor, sections = Cursor(data), []
    while not cursor.done():
        sections.append((cursor.v(), cursor.take(cursor.v())))
    return sections


def read_section(state, kind, cursor):
    if kind == SCHEMA:
        assert cursor.v() == CACHE_VERSION
        counts = cursor.rest("v")
        state.counts = dict(zip(list(EXTRA_FIELDS)[: len(counts)], counts, strict=True))
    elif kind == 1:
        state.definitions += read_batch(cursor.take(len(cursor.data)))
    elif kind == 2:
        state.run = cursor.read("run")
    elif kind == 3:
        device = cursor.read("device")
        state.devices[device.index] = device
    elif kind == 4:
        state.tables.setdefault(cursor.v(), []).extend(cursor.rest("region"))
    elif kind == 5:
        state.gone += cursor.rest("region")
    elif kind == 6:
        slot = cursor.v()
        state.failures[slot] = cursor.read("failure")
    elif kind == 7:
        state.undos += cursor.rest("undo")
    elif kind == 8:
        state.surroundings = cursor.read("surroundings")
    elif kind == 9:
        steps = cursor.read("steps")
        state.steps[steps.device], steps.sites = steps, cursor.rest("statistics")
    elif kind == 12:
        device = cursor.v()
        state.shapes[device] = cursor.rest("site_shapes")
    elif kind == 13:
        sets = cursor.read("sets")
        state.sets[sets.slot] = sets
    elif kind == 14:
        device = cursor.v()
        state.steps[device].updates = cursor.read("updates")
    elif kind == 15:
        calls = cursor.read("calls")
        state.evidence[calls.slot].calls = calls
    else:
        assert kind == 10
        evidence = cursor.read("evidence")
        state.evidence[evidence.slot] = evidence
    assert cursor.done(), f"{len(cursor.data) - cursor.at} bytes are left of section {kind}"


def read_checkpoint(data):
    """Its `sections` are each a kind, and the cursor that has read it."""
    state = SimpleNamespace(definitions=[], gone=[], undos=[], sections=[], counts=None)
    state.devices, state.tables, state.failures, state.steps, state.evidence = {}, {}, {}, {}, {}
    state.shapes, state.sets = {}, {}
    for kind, content in sections_of(data):
        assert kind != SCHEMA or not state.sections
        state.sections.append((kind, Cursor(content, state.counts)))
        read_section(state, *state.sections[-1])
    return state


class Trace:
    def __init__(self, data):
        magic, self.version = struct.unpack_from("<8sQ", data)
        assert magic == b"CUTRACE\n" and self.version in (1, 2)
        self.data = data
        self.identity = sealed(data[16:INDEX], "identity", self.version)
        self.summary = sealed(data[SUMMARY:RING], "summary", self.version)
        assert not any(data[INDEX + 48 * (not self.identity.is_packed) : SUMMARY])
        chunks = sorted(self.scan(), key=lambda chunk: chunk.sequence)
        self.chunks = [chunk for chunk in chunks if chunk.sequence >= chunks[-1].oldest]
        self.checkpoints = [chunk for chunk in self.chunks if chunk.type == CHECKPOINT]

    def scan(self):
        end = RING + self.identity.ring_size
        at = self.data.find(b"CTck", RING, end)
        while 0 <= at <= len(self.data) - 64:
            *fields, expected = struct.unpack_from("<4x3I6Q", self.data, at)
            if hash_of(self.data[at : at + 56], self.identity.salt) == expected:
                yield (chunk := Chunk(*fields, at + 64))
                at += 63 + chunk.size
            at = self.data.find(b"CTck", at + 1, end)

    def unpack(self, chunk):
        body = self.data[chunk.offset : chunk.offset + chunk.size]
        assert hash_of(body, self.identity.salt) == chunk.hash
        frame = zstandard.ZstdDecompressor().decompressobj()
        raw = frame.decompress(body)
        assert len(raw) == chunk.raw_size and frame.eof and not frame.unused_data
        return raw

    def read(self, chunk):
        if chunk.type == BATCH:
            return read_batch(self.unpack(chunk))
        state = read_checkpoint(self.unpack(chunk))
        assert chunk.type == CHECKPOINT and (state.counts is None) == (self.version == 1)
        return state

    def index(self):
        *values, expected = struct.unpack_from("<6Q", self.data, INDEX)
        assert hash_of(self.data[INDEX : INDEX + 40], self.identity.salt) == expected
        names = "offset", "size", "events", "lost", "flags"
        return SimpleNamespace(**dict(zip(names, values, strict=True)))

    def tail(self):
        """The events that follow the last chunk."""
        if self.identity.is_packed:
            return []
        if self.identity.queue_size:
            return self.queued()
        index, events = self.index(), []
        at, reached = index.offset, self.chunks[-1].next_event if self.chunks else 0
        while at < min(index.offset + index.size, len(self.data)):
            expected, first, count, size = struct.unpack_from("<2Q2I", self.data, at)
            assert hash_of(self.data[at + 8 : at + 24 + size], self.identity.salt) == expected
            batch = read_batch(self.data[at + 24 : at + 24 + size])
            assert len(batch) == count and first <= reached
            events += batch[reached - first :]
            at, reached = at + 24 + size, max(reached, first + count)
        assert reached >= index.events
        return events

    def queue_header(self):
        names = "head", "lost", "exited", "magic", "head_copy", "abandoned", "tail"
        values = struct.unpack_from("<3Q8s2Q16xQ", self.data, self.identity.size_limit)
        return SimpleNamespace(**dict(zip(names, values, strict=True)))

    def queued(self):
        start, size = self.identity.size_limit + 128, self.identity.queue_size
        if len(self.data) < start + size:
            return []
        twice = self.data[start : start + size] * 2
        position = self.chunks[-1].next_event if self.chunks else 0
        events = []
        while True:
            at = position % size
            *front, length = struct.unpack_from("<BBH3I", twice, at)
            payload, padded = twice[at + 56 : at + 56 + length], (length + 7) // 8 * 8
            check = hash_of(twice[at : at + 56], position)
            check = hash_of(payload, check) if length else check
            if length > 16384 or (check,) != struct.unpack_from("<Q", twice, at + 56 + padded):
                assert position >= max(self.queue_header().head, self.queue_header().head_copy)
                return events
            events.append(Event(*front, *struct.unpack_from("<5Q", twice, at + 16), payload))
            read_payload(events[-1])
            position += 64 + padded
