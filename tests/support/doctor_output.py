"""Runs `cutrace doctor`, and takes its output apart."""

import re

from support.harness import CLI

LAYERS = ["driver", "tensor", "native", "python", "nvml", "holders"]


class Diagnosis:
    """`verdicts` has each layer's word, `reasons` its reason with the fix, and `notes` the rest."""

    def __init__(self, text):
        self.text = text
        rows = re.findall(r"^([a-z]+) +(yes|no|partly|unknown) +(.*(?:\n +Fix: .*)?)", text, re.M)
        assert [layer for layer, _, _ in rows] == LAYERS, text
        self.verdicts = {layer: verdict for layer, verdict, _ in rows}
        self.reasons = {layer: reason for layer, _, reason in rows}
        self.notes = re.findall(r"^Note: (.*\n +Fix: .*)", text, re.M)

    def recorded(self):
        return [layer for layer in LAYERS if self.verdicts[layer] == "yes"]

    def says(self, layer, verdict, *phrases):
        return self.verdicts[layer] == verdict and all(p in self.reasons[layer] for p in phrases)

    def __repr__(self):
        return self.text


def doctor(job, *arguments, cli=CLI, **variables):
    """Also checks that it exits with 0, is quiet on stderr and leaves nothing behind."""
    scratch = job.folder / "scratch"
    scratch.mkdir(exist_ok=True)
    result = job.run(cli, "doctor", *arguments, traced=False, TMPDIR=scratch, **variables)
    assert result.stderr == ""
    assert not list(scratch.iterdir()) and not list(job.folder.glob(".cutrace*"))
    assert not job.out.exists()
    return Diagnosis(result.stdout)
