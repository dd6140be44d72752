"""Traces that were recorded once and are kept in tests/recorded, so that a test needs no PyTorch.

Each recording is a compressed tar of one run's files. Its recipe.json holds whatever the run
depended on, so that a test can tell when the recording has gone stale.
"""

import io
import json
import tarfile

from support.harness import TESTS

RECORDED = TESTS / "recorded"
RECIPE = "recipe.json"


def pack(archive, files, recipe):
    """The members have no owners or dates."""
    members = {RECIPE: json.dumps(recipe, indent=1).encode()}
    members |= {path.name: path.read_bytes() for path in sorted(files)}
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w:xz") as tar:
        for name, data in members.items():
            member = tarfile.TarInfo(name)
            member.size = len(data)
            tar.addfile(member, io.BytesIO(data))
    archive.parent.mkdir(exist_ok=True)
    archive.write_bytes(packed.getvalue())


def contents(archive):
    with tarfile.open(archive) as tar:
        return {member.name: tar.extractfile(member).read() for member in tar}


def unpack(archive, folder):
    folder.mkdir(parents=True, exist_ok=True)
    for name, data in contents(archive).items():
        (folder / name).write_bytes(data)
    return folder


def is_fresh(archive, recipe):
    if not archive.exists():
        return False
    return json.loads(contents(archive)[RECIPE]) == json.loads(json.dumps(recipe))
