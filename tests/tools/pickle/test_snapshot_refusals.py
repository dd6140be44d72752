"""Pickles that are no snapshots, or are made to do harm."""

import os
import pickle

import pytest
from support.bad_snapshots import BAD_SNAPSHOTS, START
from support.harness import GIB, cutrace, report_within_limits, sample
from support.snapshot_output import FIXTURES, frames, report, save, segment


def refusal(path):
    ran = report_within_limits(path)
    assert (ran.returncode, ran.stdout) == (2, ""), ran.stderr
    assert path.name in ran.stderr
    return ran.stderr


def written(folder, data):
    (folder / "bad.pickle").write_bytes(data if isinstance(data, bytes) else pickle.dumps(data))
    return folder / "bad.pickle"


@pytest.mark.parametrize("protocol", [2, 3, 4, 5])
def test_nothing_in_a_pickle_is_run(tmp_path, protocol):
    class Maker:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "made"),)

    data = pickle.dumps({"segments": [segment(2)], "extra": Maker()}, protocol)
    assert "names a class or function, posix.mkdir;" in refusal(written(tmp_path, data))
    assert not (tmp_path / "made").exists()


@pytest.mark.parametrize("opcode", b"ciobRPQ\x81\x82\x83\x84\x92\x93")
def test_every_opcode_that_reaches_code_is_refused(tmp_path, opcode):
    data = START + b"NN" + bytes([opcode]) + b"a\x1b[2J\nb\n."
    message = refusal(written(tmp_path, data))
    assert "names a class or function" in message
    assert "\x1b" not in message


@pytest.mark.parametrize("name", BAD_SNAPSHOTS)
def test_the_refusal_names_the_cause(tmp_path, name):
    make, cause = BAD_SNAPSHOTS[name]
    assert cause in refusal(written(tmp_path, make()))


def test_a_huge_file_is_refused_unread(tmp_path):
    path = written(tmp_path, START)
    os.truncate(path, 5 * GIB)
    assert "past the limit of 4.00 GiB" in refusal(path)


@pytest.mark.parametrize("protocol", [2, 4])
def test_a_cut_anywhere_is_called_that(tmp_path, protocol):
    data = pickle.dumps(pickle.loads((FIXTURES / "2.6-too_large.pickle").read_bytes()), protocol)
    for size in [*range(1, len(data), sample(97, 1)), len(data) - 1]:
        assert "cut short" in refusal(written(tmp_path, data[:size])), size


def test_shared_frames_cost_only_their_references(tmp_path):
    """Spelled out, this would be 2 TB of names."""
    stack = frames("x" * 10000 + ".py") * 100000
    blocks = [{"size": 512, "state": "active_allocated", "frames": stack} for _ in range(2048)]
    (device,) = report(save(tmp_path / "s.pickle", [segment(1, blocks=blocks)]))["devices"]
    assert [site["blocks"] for site in device["live_sites"]] == [2048]


def test_names_stay_text(tmp_path):
    stack = frames("\x1b]0;title\x07.py", "<b>\udcff\n\u202e")
    snapshot = {
        "segments": [segment(2)],
        "allocator_settings": {"PYTORCH_CUDA_ALLOC_CONF": "\x1b[31m"},
    }
    snapshot["segments"][0]["blocks"][0]["frames"] = stack
    path = tmp_path / "\x1b[2J.pickle"
    path.write_bytes(pickle.dumps(snapshot))
    for command in (["report"], ["timeline"], ["whatif"], ["diff", path]):
        result = cutrace(*command, path)
        assert (result.stdout + result.stderr).replace("\n", "").isprintable()
    (frame,) = report(path)["devices"][0]["live_sites"][0]["stack"]
    assert frame["function"] == r"<b>\xed\xb3\xbf\x0a\xe2\x80\xae"
