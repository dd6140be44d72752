"""Compressed files and tars that cutrace must refuse, each with words of its reason."""

import bz2
import gzip
import lzma
import tarfile
from functools import partial

import zstandard

from support import format_writer as forge
from support.harness import GIB, MIB

COMPRESSORS = {"gz": gzip.compress, "zst": zstandard.compress, "xz": lzma.compress}
COMPRESSORS["bz2"] = bz2.compress


def bomb(name, start, byte, mebibytes):
    """A zstd of a tar with one long file, or with no name of the file alone."""
    entry = tarfile.TarInfo(name or "")
    entry.size = len(start) + mebibytes * MIB
    front = entry.tobuf() + start if name else start
    return zstandard.compress(front) + zstandard.compress(byte * MIB) * mebibytes


def endless_padding(compress, start):
    """78 GiB of zeros, compressed twice, which no reader could pass over in a test's time."""
    return zstandard.compress(compress(start) + compress(bytes(4 * MIB)) * 20_000)


def endless(start, filler):
    """64 GiB of filler after `start`, in a zstd."""
    mebibyte = zstandard.compress(filler * (MIB // len(filler)))
    return zstandard.compress(start) + mebibyte * 65_536


HUGE = forge.header(ring_size=16 * GIB - MIB)
BAD_STREAMS = {
    "filler": (lambda: bomb(None, HUGE, b"x", 2000), "limit on expansion"),
    "past its ring": (lambda: bomb(None, forge.header(), b"\0", 8000), "longer than its header"),
    "snapshot": (lambda: bomb(None, b"\x80", b"x", 2000), "limit on expansion"),
    "filler in a tar": (lambda: bomb("a.cutrace", HUGE, b"x", 2000), "limit on expansion"),
    "zeros in a tar": (lambda: bomb("a.cutrace", b"", b"\0", 8000), "not a cutrace trace"),
    "too large": (lambda: bomb("a.cutrace", HUGE, b"\0", 16 * 1024), "limit of 16 GiB"),
    "unrelated": (lambda: bomb("a.txt", b"", b"\0", 8000), "limit on expansion"),
    "padding": (
        lambda: zstandard.compress(tarfile.TarInfo("a").tobuf() + bytes(8 * MIB)) * 500,
        "limit on expansion",
    ),
    "many files": (
        lambda: zstandard.compress(tarfile.TarInfo("a").tobuf() * 1000) * 1000,
        "limit of 100,000 files",
    ),
    "empty blocks": (lambda: endless(b"\x28\xb5\x2f\xfd", b"\0"), "unpacks to nothing"),
    "empty frames, three deep": (
        lambda: gzip.compress(endless(b"", zstandard.compress(b""))),
        "limit on nesting",
    ),
}
for ending, compress in COMPRESSORS.items():
    for name, start in ("only", b""), ("a tar and", tarfile.TarInfo("a").tobuf() * 200):
        make = partial(endless, compress(start), compress(b""))
        BAD_STREAMS[f"{name} empty frames in {ending}"] = make, "unpacks to nothing"
    for name, start, reason in (
        ("endless padding", tarfile.TarInfo("a").tobuf(), "16 MiB for their list"),
        ("only zeros", bytes(512), "not a cutrace trace"),
    ):
        BAD_STREAMS[f"{name} in {ending}"] = partial(endless_padding, compress, start), reason
