"""Makes bundles, and looks inside them with other tools than cutrace."""

import base64
import gzip
import json
import re
import zipfile
import zlib

import zstandard

from support.format_reader import Cursor
from support.harness import ROOT, cutrace

FIXTURES = ROOT / "tests/fixtures/format-1"
PAGE_DATA = re.compile(rb'<script type="text/plain" data-pack[^>]*>([^<]*)<')
HASH = re.compile(r"[hH][0-9a-f]{8}")
NAMES = ("host", "job", "file", "uuid", "source", "code", "source_lines")


def bundle(path, *options, **environment):
    """Returns the zip's path, and what the command printed."""
    output = path.parent / "bundle.zip"
    return output, cutrace("bundle", path, "-o", output, *options, **environment).stdout


def fixture_in(job, name):
    job.out.mkdir(exist_ok=True)
    path = job.out / f"{name}.cutrace"
    path.write_bytes(gzip.decompress((FIXTURES / f"{name}.cutrace.gz").read_bytes()))
    return path


def files_in(path):
    with zipfile.ZipFile(path) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def traces_in(path):
    return [data for name, data in files_in(path).items() if name.endswith(".cutrace")]


def identity_of(trace):
    return Cursor(trace[16:]).fields("hash length identity:identity").identity


def unpacked(trace):
    """A trace's bytes, and those of every zstd frame in it."""
    frames = (
        trace[start.start() :] for start in re.finditer(rb"(?<=CTck.{60})\(\xb5/\xfd", trace, re.S)
    )
    return trace + b"".join(
        zstandard.ZstdDecompressor().decompressobj().decompress(frame) for frame in frames
    )


def every_byte(path):
    """The zip, its files, the traces' chunks and the page's data, all decompressed."""
    files = files_in(path)
    packs = PAGE_DATA.findall(files["report.html"])
    assert packs
    return b"\n".join(
        [path.read_bytes(), *files.values(), *map(unpacked, traces_in(path))]
        + [zlib.decompress(base64.b64decode(pack)) for pack in packs]
    )


def processes(path, *options):
    return json.loads(cutrace("report", "--json", path, *options).stdout)["processes"]


def without_code_fields(value):
    """A JSON value, less what no bundle has."""
    if isinstance(value, dict):
        kept = value.keys() - {"code", "source_lines"}
        return {key: without_code_fields(value[key]) for key in kept}
    return list(map(without_code_fields, value)) if isinstance(value, list) else value


def without_names(value):
    """A JSON value, less what the default redaction changes."""
    if isinstance(value, dict) and "times" in value:  # a range
        return value | {"name": None}
    if isinstance(value, dict):
        return {key: without_names(item) for key, item in value.items() if key not in NAMES}
    return list(map(without_names, value)) if isinstance(value, list) else value
