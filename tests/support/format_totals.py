"""Allocated, reserved, their peaks and the live blocks, as the format's page derives them.

It leaves out fragmentation, failures, other memory, sleep mode, and the repairs after a lost event.
"""

from collections import Counter, defaultdict
from copy import copy
from dataclasses import dataclass, field
from types import SimpleNamespace

from xxhash import xxh3_64_intdigest as hash_of

from support.format_reader import BATCH, Cursor, read_label, whole

BY_PYTORCH, OWN_OOM, STREAM_ORDERED, PYTHON_FRAME, ONLY_A_KEY = 1, 8, 16, 32, 128
TENSOR, PENDING, DIRECT, SEGMENT, HANDLE, MAPPING = range(6)


def block(role, event, link=0):
    place = {"device": event.device, "size": event.size, "stack": event.stack, "label": event.label}
    return SimpleNamespace(role=role, link=link, **place)


def source_digest(contents):
    return f"{len(contents)}:{hash_of(contents):016x}"


@dataclass
class Device:
    has_tensors: bool = False
    direct: int = 0
    tensor_totals: tuple = (0, 0)
    peak: int = 0
    peak_time: int = 0
    peak_reserved: int = 0
    folded: Counter = field(default_factory=Counter)  # bytes by (role, stack)


class State:
    def __init__(self, checkpoint=None):
        self.frames, self.symbols, self.stacks, self.notes, self.cards = {}, {}, {}, {}, {}
        self.labels, self.devices = {}, defaultdict(Device)
        self.tensors, self.segments, self.direct, self.handles = {}, {}, {}, {}
        self.mappings, self.pools, self.last_freed = {}, {}, {}
        self.events = self.steps = 0
        self.exited = False
        if checkpoint:
            self.load(checkpoint)

    def load(self, checkpoint):
        for event in checkpoint.definitions:
            self.define(event)
        run = checkpoint.run
        self.events, self.steps, self.exited = run.coverage.events, run.steps, run.exited
        for index, saved in checkpoint.devices.items():
            totals = (
                saved.tensor_bytes + saved.allocated_gap,
                saved.segment_bytes + saved.reserved_gap,
            )
            peaks = saved.peak.allocated, saved.peak_time, saved.peak_reserved
            self.devices[index] = Device(saved.has_tensors, saved.direct_bytes, totals, *peaks)
        tables = self.tensors, self.segments, self.direct, self.handles, self.mappings, self.pools
        for number, table in enumerate(tables):
            regions = checkpoint.tables.get(number, [])
            table.update({r.address: copy(r) for r in regions if r.role != PENDING})
        for pool in self.pools.values():
            pool.destroyed = pool.flags & 32
        self.last_freed = {undo.thread: undo.region for undo in checkpoint.undos}
        for total in checkpoint.tables.get(7, []):
            self.devices[total.device].folded[total.role, total.stack] += total.size

    def define(self, event):
        if event.kind == 32:
            frame = self.frames[event.address] = Cursor(event.payload).read("frame")
            frame.line = event.size if event.flags & PYTHON_FRAME else None
        elif event.kind == 33:
            self.symbols[event.address] = whole(event.payload, "text")
        elif event.kind == 34:
            frames = [value // 2 for value in Cursor(event.payload).rest("v")]
            self.stacks[event.address] = frames[: event.b], frames[event.b :], event.a
        elif event.kind == 35:
            note = whole(event.payload, "pair")
            self.notes[note.key] = note.value
        elif event.kind == 37:
            self.labels[event.label] = read_label(event.payload)
        else:
            assert event.kind == 36
            self.cards[event.device] = event.size, whole(event.payload, "pair")

    def digests(self):
        """Of the source files that did not change while the process ran, by their paths."""
        notes = self.notes.items()
        return {key[7:]: value for key, value in notes if key.startswith("source:") and value}

    def totals(self, index):
        """Allocated and reserved."""
        device = self.devices[index]
        if device.has_tensors:
            return device.tensor_totals
        idle = sum(max(p.size - p.live, 0) for p in self.pools.values() if p.device == index)
        return device.direct, device.direct + idle

    def apply(self, event):
        if event.kind >= 38:  # holders change no total
            return None
        if event.kind >= 32:
            return self.define(event)
        self.events += event.kind <= 10
        if event.kind <= 2 or event.kind == 10 and event.flags & OWN_OOM:
            self.apply_tensor_event(event)
        else:
            self.apply_other_event(event)
        if event.kind <= 21:
            device, (allocated, reserved) = self.devices[event.device], self.totals(event.device)
            if allocated > device.peak:
                device.peak, device.peak_time = allocated, event.time
            device.peak_reserved = max(device.peak_reserved, reserved)

    def apply_tensor_event(self, event):
        device = self.devices[event.device]
        if not device.has_tensors:
            device.has_tensors, device.peak, device.peak_reserved = True, 0, 0
            for start, page in self.mappings.items():
                if start < event.address + event.size and event.address < start + page.size:
                    self.segments[start] = page
        device.tensor_totals = event.a, event.b
        if event.kind == 1:
            self.tensors[event.address] = block(TENSOR, event)
            for start, around in self.direct.items():
                if 0 <= event.address - start < around.size:
                    self.free(start)
                    self.segments[start] = around
                    break
        elif event.kind == 2 and not self.tensors.pop(event.address, None):
            self.unfold(TENSOR, event)

    def unfold(self, role, event):
        folded = self.devices[event.device].folded
        key = role, event.stack if folded[role, event.stack] else 0
        size = min(event.size, folded[key])
        folded[key] -= size
        return size

    def apply_other_event(self, event):
        kind, address = event.kind, event.address
        is_segment = event.flags & (BY_PYTORCH | STREAM_ORDERED | ONLY_A_KEY) == BY_PYTORCH
        is_segment = is_segment and self.devices[event.device].has_tensors
        if kind in (4, 6):
            freed = (self.direct if kind == 4 else self.handles).get(address)
            self.last_freed[event.thread] = freed = copy(freed)
            if freed and kind == 4:
                pool = self.pools.get(freed.link)
                freed.live = pool.size if pool and pool.destroyed else 0
        if kind == 3 and is_segment:
            self.resize(self.segments.setdefault(address, block(SEGMENT, event, event.a)), 1)
        elif kind == 3:
            self.take(address, block(DIRECT, event, event.a))
        elif kind == 4 and (address in self.direct or address in self.segments):
            self.free(address)
        elif kind == 4:
            self.devices[event.device].direct -= self.unfold(DIRECT, event)
        elif kind == 5:
            self.handles[address] = block(HANDLE, event, 1)
            self.devices[event.device].direct += event.size
        elif kind in (6, 17):
            self.refer(address, 1 if kind == 17 else -1)
        elif kind == 7 and event.a in self.handles:
            self.mappings[address] = mapping = block(MAPPING, event, event.a)
            mapping.device, mapping.stack = (
                self.handles[event.a].device,
                self.handles[event.a].stack,
            )
            self.refer(event.a, 1)
            if is_segment:
                self.resize(self.segments.setdefault(address, block(SEGMENT, event)), 1)
        elif kind == 8:
            for start in [start for start in self.mappings if 0 <= start - address < event.size]:
                self.refer(self.mappings.pop(start).link, -1)
                if start in self.segments:
                    self.free(start)
        elif kind == 16 and (freed := self.last_freed.pop(event.thread, None)):
            self.undo(address, freed)
        elif kind == 20:
            self.pool(address, event.device).size = event.size
        elif kind == 21 and address in self.pools:
            self.pools[address].destroyed = True
            self.use_pool(address, 0)
        elif kind == 28:
            self.exited = True
        elif kind == 29:
            for start, owned in (self.direct | self.segments).items():
                if owned.link == address:
                    self.free(start)
        elif kind == 30:
            self.steps += event.size

    def undo(self, address, freed):
        if freed.role == HANDLE:
            if address not in self.handles:
                self.devices[freed.device].direct += freed.size
            self.handles[address] = freed
            return
        if freed.live and freed.link not in self.pools:
            pool = self.pool(freed.link, freed.device)
            pool.size, pool.destroyed = freed.live, True
        self.take(address, freed)

    def resize(self, segment, sign):
        device = self.devices[segment.device]
        allocated, reserved = device.tensor_totals
        device.tensor_totals = allocated, reserved + sign * segment.size

    def take(self, address, taken):
        self.direct[address] = taken
        self.devices[taken.device].direct += taken.size
        self.use_pool(taken.link, taken.size)

    def free(self, address):
        if address in self.segments:
            return self.resize(self.segments.pop(address), -1)
        freed = self.direct.pop(address)
        self.devices[freed.device].direct -= freed.size
        self.use_pool(freed.link, -freed.size)

    def refer(self, key, change):
        if handle := self.handles.get(key):
            handle.link += change
            if not handle.link:
                self.devices[handle.device].direct -= self.handles.pop(key).size

    def pool(self, key, device):
        if key not in self.pools:
            live = sum(owned.size for owned in self.direct.values() if owned.link == key)
            self.pools[key] = SimpleNamespace(device=device, size=0, live=live, destroyed=False)
        return self.pools[key]

    def use_pool(self, key, change):
        if pool := self.pools.get(key):
            pool.live += change
            if pool.destroyed and not pool.live:
                del self.pools[key]

    def line(self, stack):
        """The innermost Python frame's file and line, or None."""
        if not stack:
            return None
        _, python, backward_caller = self.stacks[stack]
        if not python:
            return self.line(backward_caller)
        return self.frames[python[0]].file, self.frames[python[0]].line

    def live_by_line(self, index):
        device, lines = self.devices[index], Counter()
        blocks = self.tensors if device.has_tensors else self.direct | self.handles
        for live in blocks.values():
            lines[self.line(live.stack)] += live.size * (live.device == index)
        for (role, stack), size in device.folded.items():
            lines[self.line(stack)] += size * (role == (TENSOR if device.has_tensors else DIRECT))
        lines[None] += self.totals(index)[0] - lines.total()
        return {line: size for line, size in lines.items() if size}


def replay(trace, start=None):
    """The state at the end, read from the checkpoint `start` or else from chunk 1."""
    state = State(start and trace.read(start))
    assert start or not trace.chunks or trace.chunks[0].sequence == 1
    for chunk in trace.chunks[trace.chunks.index(start) + 1 if start else 0 :]:
        if chunk.type == BATCH:
            for event in trace.read(chunk):
                state.apply(event)
    is_folded = any(+device.folded for device in state.devices.values())
    for event in [] if state.exited or is_folded else trace.tail():
        state.apply(event)
    return state


def assert_agrees_with_report(state, process):
    """`process` is from `cutrace report --json --at end`."""
    assert process["exact"], process["notes"]
    assert (state.events, state.exited) == (process["events"], process["ended"] == "exit")
    reported = {device["index"]: device for device in process["devices"]}
    apart = {126: process["managed"], 127: process["pinned_host"]}
    reported |= {index: device for index, device in apart.items() if device}
    assert reported.keys() == {i for i, device in state.devices.items() if device.peak_reserved}
    for index, figures in reported.items():
        device, lines = state.devices[index], Counter()
        assert state.totals(index) == (figures["live_bytes"], figures["reserved_bytes"])
        assert device.peak == figures["peak_allocated_bytes"]
        assert device.peak_reserved == figures["peak_reserved_bytes"]
        assert device.peak_time == round(figures["peak_time"] * 10**6)
        for site in figures["live_sites"]:
            python = ((f["file"], f["line"]) for f in site["stack"] if f["kind"] == "python")
            lines[next(python, None)] += site["bytes"]
        assert state.live_by_line(index) == dict(lines)
