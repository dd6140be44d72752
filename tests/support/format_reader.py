"""A second reader of traces, which follows docs/trace-format.md and shares nothing with src/.

It skips nothing, so that a test fails when the writer adds what the page does not describe.
format_totals.py gives the events their meaning.
"""

import struct
from collections import namedtuple
from types import SimpleNamespace

import zstandard
from xxhash import xxh3_64_intdigest as hash_of

WORD = 1 << 64
MARKS, RING = 2048, 4096
BATCH, CHECKPOINT = 1, 2

Event = namedtuple("Event", "kind flags device thread stack time address size a b payload")
Chunk = namedtuple("Chunk", "type size raw_size sequence oldest time queue_end hash offset")
Sample = namedtuple("Sample", "time allocated reserved stranded largest_hole")

# A field is NAME, which is a `v`, or NAME:READER, or NAME:READER* for a list. A reader is one of
# these records or a method of Cursor.
RECORDS = {
    "identity": """salt ring_size queue_offset queue_size pid pid_space process_start rank:optional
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
    "device": """index has_tensors tensors pending segments fresh direct pool_idle
        unknown_allocated:z unknown_reserved:z peak_reserved time peak_time peak:totals
        intervals:interval*""",
    "failure": """slot ordinal attempt requested stack thread flags capacity:optional free:optional
        own:optional others:optional deadline snapshot:snapshot""",
    "coverage": "events lost mismatches recovered troubles driver tensor native python",
    "host": "resident peak_resident available cgroup_used cgroup_limit cgroup_kills",
    "totals": "allocated reserved stranded:optional pending other other_idle",
    "interval": "highest:sample lowest:sample most_reserved:sample end:sample",
    "site": "stack bytes:z blocks smallest largest oldest newest_after:z",
    "snapshot": """device has_tensors time totals:totals largest_hole:optional coverage:coverage
        sites:site* other_sites:site* stranded_count worst:segment* step ranges:text managed pinned
        host:host""",
    "segment": "address size stranded is_page sites:site*",
    "undo": "thread region:region",
    "frame": "file:text function:text qualified_name:text",
    "pair": "key:text value:text",
    "card": "capacity:optional free:optional pid",
    "process": "pid bytes",
}

# What newer writers add at a record's end, in the groups that they came in.
LATER_FIELDS = {
    "summary": ["host_kill_time gpus:gpu*", "loss"],
    "device": ["asleep unmapped most_unmapped peak_asleep"],
    "failure": ["asleep rounding:optional"],
}


class Cursor:
    def __init__(self, data):
        self.data, self.at = data, 0
        self.last_sample = Sample(0, 0, 0, 0, 0)
        self.last_region = SimpleNamespace(address=0, size=0, born=0, link=0)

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

    def region(self):
        last = self.last_region
        self.last_region = region = self.fields("role flags era device")
        region.address = self.after(last.address + last.size)
        region.size, region.stack = self.v(), self.v()
        region.born, region.link = self.after(last.born), self.after(last.link)
        region.stream = self.v() if region.role else 0
        region.extra = self.v() if region.role in (2, 6) else 0
        return region

    def fields(self, layout):
        pairs = (field.partition(":")[::2] for field in layout.split())
        return SimpleNamespace(**{name: self.read(reader or "v") for name, reader in pairs})

    def read(self, reader):
        if reader.endswith("*"):
            return [self.read(reader[:-1]) for _ in range(self.v())]
        return self.fields(RECORDS[reader]) if reader in RECORDS else getattr(self, reader)()

    def rest(self, reader):
        items = []
        while not self.done():
            items.append(self.read(reader))
        return items


def whole(data, reader):
    cursor = Cursor(data)
    record = cursor.read(reader)
    for fields in LATER_FIELDS.get(reader, []):
        if not cursor.done():
            vars(record).update(vars(cursor.fields(fields)))
    assert cursor.done(), f"{len(data) - cursor.at} bytes follow a {reader}"
    return record


def sealed(data, reader):
    cursor = Cursor(data)
    expected, body = cursor.v(), cursor.take(cursor.v())
    return whole(body, reader) if hash_of(body) == expected else None


def read_batch(data):
    cursor = Cursor(data)
    columns = [Cursor(cursor.take(length)) for length in cursor.read("v*")]
    kinds, context, times, stacks, size_links, sizes, address_links, addresses = columns[:8]
    free_links, totals, fields, payloads = columns[8:]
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
    assert cursor.done() and all(column.done() for column in columns)
    return events


def read_checkpoint(data):
    state = SimpleNamespace(definitions=[], devices={}, tables={}, gone=[], failures={}, undos=[])
    cursor = Cursor(data)
    while not cursor.done():
        kind, content = cursor.v(), cursor.take(cursor.v())
        if kind == 1:
            state.definitions += read_batch(content)
        elif kind == 2:
            state.run = whole(content, "run")
        elif kind == 3:
            device = whole(content, "device")
            state.devices[device.index] = device
        elif kind == 4:
            table = Cursor(content)
            state.tables.setdefault(table.v(), []).extend(table.rest("region"))
        elif kind == 5:
            state.gone += Cursor(content).rest("region")
        elif kind == 6:
            failure = whole(content, "failure")
            state.failures[failure.slot] = failure
        elif kind == 7:
            state.undos += Cursor(content).rest("undo")
        else:
            assert kind in (8, 9, 10)  # steps and evidence, on which no total depends
    return state


class Trace:
    def __init__(self, data):
        assert struct.unpack_from("<8sI", data) == (b"CUTRACE\n", 1)
        self.data = data
        self.identity = sealed(data[16:3072], "identity")
        self.summary = sealed(data[3072:RING], "summary")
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

    def read(self, chunk):
        body = self.data[chunk.offset : chunk.offset + chunk.size]
        assert hash_of(body, self.identity.salt) == chunk.hash
        raw = zstandard.decompress(body, chunk.raw_size)
        assert len(raw) == chunk.raw_size
        return {BATCH: read_batch, CHECKPOINT: read_checkpoint}[chunk.type](raw)

    def marks(self):
        *values, expected = struct.unpack_from("<6Q", self.data, MARKS)
        assert hash_of(self.data[MARKS : MARKS + 40], self.identity.salt) == expected
        names = "offset", "size", "events", "lost", "flags"
        return SimpleNamespace(**dict(zip(names, values, strict=True)))

    def tail(self):
        """The events that follow the last chunk."""
        if self.identity.queue_size:
            return self.queued()
        marks, events = self.marks(), []
        at, reached = marks.offset, self.chunks[-1].queue_end if self.chunks else 0
        while at < min(marks.offset + marks.size, len(self.data)):
            expected, first, count, size = struct.unpack_from("<2Q2I", self.data, at)
            assert hash_of(self.data[at + 8 : at + 24 + size], self.identity.salt) == expected
            batch = read_batch(self.data[at + 24 : at + 24 + size])
            assert len(batch) == count and first <= reached
            events += batch[reached - first :]
            at, reached = at + 24 + size, max(reached, first + count)
        assert reached >= marks.events
        return events

    def queue_marks(self):
        names = "head", "lost", "exited", "magic", "head_copy", "abandoned", "tail"
        values = struct.unpack_from("<3Q8s2Q16xQ", self.data, self.identity.queue_offset)
        return SimpleNamespace(**dict(zip(names, values, strict=True)))

    def queued(self):
        start, size = self.identity.queue_offset + 128, self.identity.queue_size
        if len(self.data) < start + size:
            return []
        twice = self.data[start : start + size] * 2
        position = self.chunks[-1].queue_end if self.chunks else 0
        events = []
        while True:
            at = position % size
            *front, length = struct.unpack_from("<BBH3I", twice, at)
            payload, padded = twice[at + 56 : at + 56 + length], (length + 7) // 8 * 8
            check = hash_of(twice[at : at + 56], position)
            check = hash_of(payload, check) if length else check
            if length > 16384 or (check,) != struct.unpack_from("<Q", twice, at + 56 + padded):
                assert position >= max(self.queue_marks().head, self.queue_marks().head_copy)
                return events
            events.append(Event(*front, *struct.unpack_from("<5Q", twice, at + 16), payload))
            position += 64 + padded
