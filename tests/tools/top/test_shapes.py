"""The shapes that top gives its sites, on written traces."""

import re

from support import format_writer as forge
from support.harness import cutrace
from support.labelled import FLOAT32, Scene

STEP = 30


def test_growing_and_largest_sites_have_the_shapes_of_their_own_blocks(tmp_path):
    """Step n keeps a tensor of n rows, and one with no shape."""
    scene = Scene()
    scene.events += forge.python_site(2, "/w/train.py", "bare")
    scene.events += forge.python_site(3, "/w/train.py", "passing")
    for step in range(1, 31):
        scene.add(STEP, size=1)
        scene.tensor(0, stack=3)
        scene.tensor(2 * step, scene.label(shape=[step, 8], dtype=FLOAT32))
        scene.tensor(2 * step + 1, stack=2)
        scene.free(0)
    frame = cutrace("top", scene.save(tmp_path), "--once").stdout
    growing, largest = (" ".join(p.split()) for p in frame.split("GROWING")[1].split("LARGEST"))
    first, last = map(int, re.search(r"steps (\d+) to (\d+)", growing).groups())
    count = last - first + 1
    assert f"{count} x float32[{first}..{last},8] train.py:1 step" in growing
    assert f"{count} x 1.00 MiB train.py:2 bare" in growing
    assert "30 x float32[1..30,8]" in largest and "30 x 1.00 MiB" in largest
