"""Runs scenes and keeps their traces in FOLDER/NAME, or judges the traces that are there."""

import argparse
import sys
import time
from pathlib import Path

from core.causes.judge import wrong_answers
from core.causes.proofs import flaws
from core.causes.scene import Outcome, SceneRunner
from core.causes.table import SCENES


def run(folder, scenes):
    with SceneRunner(folder) as runner:
        for scene in scenes:
            start = time.monotonic()
            found = list(flaws(runner.outcome(scene)))
            print(f"{scene.name}: {time.monotonic() - start:.1f} s", *found, sep="; ", flush=True)
            yield not found


def judge(folder, scenes):
    for scene in scenes:
        if (folder / scene.name / "launch.json").exists():
            found = list(wrong_answers(Outcome(scene, folder / scene.name)))
        else:
            found = ["has not been run"]
        for problem in found:
            print(f"{scene.name}: {problem}", flush=True)
        yield not found


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("action", choices=["run", "judge"])
    parser.add_argument("folder", type=Path)
    parser.add_argument("only", nargs="*", help="the starts of scenes' names; by default all")
    options = parser.parse_args()
    scenes = [scene for scene in SCENES if scene.name.startswith(tuple(options.only or [""]))]
    if not scenes:
        parser.error(f"no scene's name starts with {' or '.join(options.only)}")
    action = run if options.action == "run" else judge
    good = sum(action(options.folder.resolve(), scenes))
    print(f"{good} of {len(scenes)} scenes are right")
    return good < len(scenes)


sys.exit(main())
