"""Zips that cutrace must refuse, each with words of its reason."""

import io
import struct
import zipfile
import zlib

from support import format_writer as forge
from support.harness import GIB, MIB


def zipped(files, method=zipfile.ZIP_DEFLATED):
    out = io.BytesIO()
    with zipfile.ZipFile(out, "w", method) as archive:
        for name, data in files.items():
            archive.writestr(name, data)
    return out.getvalue()


def deflated(start, piece, times):
    def flushed(data):
        deflater = zlib.compressobj(wbits=-15)
        return deflater.compress(data) + deflater.flush(zlib.Z_FULL_FLUSH)

    return flushed(start) + flushed(piece) * times + b"\3\0"


def by_hand(data, size, copies=1, name=b"a.cutrace", method=8, flags=0):
    """A zip whose entries all share `data`, and that claims any size for them."""
    extra = struct.pack("<2HQ", 1, 8, size)
    common = struct.pack("<5H3I", 45, flags, method, 0, 33, 0, len(data), 0xFFFFFFFF)
    front = b"PK\3\4" + common + struct.pack("<2H", len(name), 0) + name + data
    entry = b"PK\1\2-\0" + common + struct.pack("<5H2I", len(name), len(extra), 0, 0, 0, 0, 0)
    entries = (entry + name + extra) * copies
    where = copies, copies, len(entries), len(front)
    end = struct.pack("<4sQ2H2I4Q", b"PK\6\6", 44, 45, 45, 0, 0, *where)
    end += struct.pack("<4sIQI", b"PK\6\7", 0, len(front) + len(entries), 1)
    return front + entries + end + b"PK\5\6\0\0\0\0" + b"\xff" * 12 + b"\0\0"


def overlapping(copies):
    """Each file's extra field spans the headers after it, so all have the same data."""
    data, size = deflated(HUGE, bytes(MIB), 1000), len(HUGE) + 1000 * MIB
    common = struct.pack("<5H3IH", 20, 0, 8, 0, 33, 0, len(data), size, 11)
    front = entries = b""
    for number in range(copies):
        name, spanned = b"%03d.cutrace" % number, 45 * (copies - 1 - number)
        entries += b"PK\1\2\x14\0" + common + struct.pack("<4H2I", 0, 0, 0, 0, 0, len(front)) + name
        front += b"PK\3\4" + common + struct.pack("<H11s2H", spanned + 4, name, 0x9999, spanned)
    where = copies, copies, len(entries), len(front + data)
    return front + data + entries + struct.pack("<4s4H2IH", b"PK\5\6", 0, 0, *where, 0)


def nested(depth):
    return zipped({"x.zip": nested(depth - 1)} if depth else {"a.cutrace": forge.header()})


def bomb(start, byte, mebibytes, **options):
    data = deflated(start, byte * MIB, mebibytes)
    return by_hand(data, len(start) + mebibytes * MIB, **options)


NEWER = forge.header(version=3)
HUGE = forge.header(ring_size=16 * GIB - MIB)
BAD_ZIPS = {
    "cut": (lambda: nested(0)[:-30], "the zip is cut short"),
    "empty": (lambda: zipped({}), "the zip holds no *.cutrace files"),
    "unrelated": (lambda: zipped({"a.txt": b""}), "the zip holds no *.cutrace files"),
    "newer": (lambda: zipped({"a.cutrace": NEWER}), "upgrade cutrace"),
    "encrypted": (lambda: by_hand(bytes(99), 87, flags=1), "encrypted"),
    "bzip2": (lambda: zipped({"a.cutrace": HUGE}, zipfile.ZIP_BZIP2), "neither stored nor"),
    "nested": (lambda: nested(2), "limit on nesting"),
    "many files": (lambda: by_hand(b"", 0, copies=1_000_000, name=b"a"), "limit of 100,000 files"),
    "long names": (lambda: by_hand(b"", 0, copies=300, name=b"a" * 60000), "16 MiB for their list"),
    "many zips": (lambda: zipped({f"{n}.zip": b"" for n in range(513)}), "limit of 512 files"),
    "large zip": (lambda: bomb(b"PK", b"\0", 4097, name=b"x.zip"), "or 4 GiB"),
    "shared bytes": (lambda: overlapping(100), "claim more bytes"),
    "false size": (lambda: by_hand(deflated(HUGE, b"", 0), 8 * GIB), "damaged inside the zip"),
    "too large": (lambda: bomb(HUGE, b"\0", 16 * 1024), "limit of 16 GiB"),
    "zeros": (lambda: bomb(b"", b"\0", 8000), "not a cutrace trace"),
    "past its ring": (lambda: bomb(forge.header(), b"\0", 8000), "longer than its header allows"),
    "filler": (lambda: bomb(HUGE, b"x", 2000), "limit on expansion"),
    "chunk bomb": (
        lambda: HUGE + forge.chunk(1, bytes(64 * MIB), kind=2) * 1000,
        "the trace is past the limit on expansion",
    ),
    "many chunks": (lambda: HUGE + forge.chunk(1, b"") * 150_000, "limit on chunks"),
}
