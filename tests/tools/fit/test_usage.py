"""The command line of `cutrace fit`."""

import sys

import pytest
from support.harness import ONE_ALLOCATION, cutrace


@pytest.mark.parametrize(
    ("line", "complaint"),
    [
        ("", "fit needs a command"),
        ("--sizes 2,3,4 -- python train.py --batch-size 8", "needs {} where the size goes"),
        ("--sizes 2,3 -- true {}", "from three to eight sizes"),
        ("--sizes 2 3 4 -- true {}", "with commas between them"),
        ("--sizes 1,2,3,4,5,6,7,8,9 -- true {}", "from three to eight sizes"),
        ("--sizes 2,3,3 -- true {}", "has 3 twice"),
        ("--sizes 0,1,2 -- true {}", "whole numbers from 1 up"),
        ("--sizes 1,2,-3 -- true {}", "whole numbers from 1 up"),
        ("--sizes 1k,2k,3k -- true {}", "whole numbers from 1 up"),
        ("--sizes 1.5,2,3 -- true {}", "whole numbers from 1 up"),
        ("--at 0 -- true {}", "a size from 1 up"),
        ("--capacity 80 -- true {}", "such as 80G"),
        ("--steps 1 -- true {}", "a number from 2 up"),
        ("a b c", "give --sizes and a PATH for each size"),
        ("--sizes 2,3,4 a b", "give --sizes and a PATH for each size"),
        ("a b c --sizes 2,3,4", "a: No such file"),
    ],
)
def test_mistakes_are_named_before_anything_runs(tmp_path, line, complaint):
    result = cutrace("fit", *line.split(), status=2, cwd=tmp_path)
    assert complaint in result.stderr and not result.stdout
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    "typed", ["16,8,32", " 8, 16, 32, ", "[8, 16, 32]", "8 16 32", "'8;16;32'\r"]
)
def test_sizes_as_people_type_them(tmp_path, typed):
    command = ["sh", "-c", "echo size={}, again {}; exit 3"]
    result = cutrace("fit", "--sizes", typed, *command, status=2, cwd=tmp_path)
    assert "exited with status 3" in result.stderr and "size=8, again 8" in result.stderr


def test_a_folder_that_cannot_be_made(tmp_path):
    (tmp_path / "file").touch()
    result = cutrace("fit", "true", "{}", status=2, CUTRACE_DIR=str(tmp_path / "file/out"))
    assert "for the trials: Not a directory" in result.stderr


def test_traces_with_no_tensors(job):
    job.run(sys.executable, "-c", ONE_ALLOCATION)
    result = cutrace("fit", "--sizes=2,3,4", *[job.out] * 3, status=2)
    assert "the traces show no tensors" in result.stderr
