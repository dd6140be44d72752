"""What `cutrace fit` makes of traces that a user has recorded, against running each job again."""

import json

import pytest
from support.harness import ROOT, TESTS, cutrace, sample
from support.workloads import EXPANDABLE, source_line

CAPACITY = "2G"
SIZES = (2, 3, 4)


@pytest.fixture(scope="module")
def play(run):
    def play(job, size, capacity=CAPACITY, allocator=""):
        name, *arguments = job.split()
        return run("sized.py", name, size, *arguments, allocator=allocator, CUSIM_CAPACITY=capacity)

    return play


@pytest.fixture(scope="module")
def fit(play):
    def fit(job, *options, sizes=SIZES, status=0):
        paths = [play(job, size).job.out for size in sizes]
        return cutrace("fit", "--sizes", ",".join(map(str, sizes)), *paths, *options, status=status)

    return fit


def answer(fit, *arguments, **options):
    return json.loads(fit(*arguments, "--json", **options).stdout)


def peaks(play, *arguments, **options):
    return play(*arguments, **options).point("end")["peaks"]


def assert_survives_reruns(play, fit, job, sizes, within=1.05):
    at = 16 * max(sizes)
    found = answer(fit, job, f"--at={at}", sizes=sizes)
    assert found["reason"] is None
    allocated, reserved = peaks(play, job, at, "80G")
    assert found["at"]["peak_allocated_bytes"] == pytest.approx(allocated, rel=0.01)
    assert found["at"]["peak_reserved_bytes"] == pytest.approx(reserved, rel=0.04)
    assert peaks(play, job, found["largest"])
    assert not peaks(play, job, int(found["largest"] * within) + 2)
    return found


@pytest.mark.parametrize(
    ("job", "sizes"),
    [
        ("steady", (1, 2, 4)),
        ("evaluating", SIZES),
        ("truncated", SIZES),
        ("collecting", SIZES),
        ("padding", (128, 256, 384)),
        ("attending", (30, 64, 95, 128)),
    ],
)
def test_answers_survive_a_rerun(play, fit, job, sizes):
    assert_survives_reruns(play, fit, job, sizes)


@pytest.mark.parametrize("seed", range(sample(3, 40)))
def test_seeded_jobs(play, fit, seed):
    """These fragment so badly that a run can fit by the luck of its addresses, at a size that is
    not to be advised."""
    found = assert_survives_reruns(play, fit, f"seeded {seed}", (2, 3, 4, 5), within=1.2)
    assert peaks(play, f"seeded {seed}", found["largest_expandable"], allocator=EXPANDABLE)


@pytest.mark.parametrize("samples", sample([11], range(9, 30)))
def test_epochs_that_end_at_different_steps(play, fit, samples):
    found = answer(fit, f"epochs {samples}", "--at=64")["at"]["peak_allocated_bytes"]
    assert found == pytest.approx(peaks(play, "steady", 64)[0], rel=0.01)


@pytest.mark.parametrize("job", ["tiny_samples", "small_evaluation"])
def test_samples_that_are_smaller_than_any_block(play, fit, job):
    found = answer(fit, job, "--at=1000000")["at"]["peak_allocated_bytes"]
    assert found == pytest.approx(peaks(play, job, 1000000, "80G")[0], rel=0.01)


def test_the_parts_of_the_peak(fit):
    found = answer(fit, "steady", "--at=100")
    weights = 4 * (2 * 4096 * 1024 + 4096 + 1024)
    uses = {row["use"]: row["terms"][:2] for row in found["uses"]}
    assert uses["weights"] == [weights, 0] and uses["optimizer state"] == [2 * weights, 0]
    modules = {row["module"]: row["terms"][:2] for row in found["modules"]}
    assert modules["Sequential.0"] == [0, 64 * 4096 * 4]
    text = fit("steady", "--at=100").stdout
    assert "-      1.00 MiB    100.00 MiB  Sequential.0: activations\n" in text
    assert "TENSORS BY SIZE" in text and "expandable" in text and "simulated device" in text


def test_another_capacity(play, fit):
    largest = answer(fit, "steady", "--capacity=3G")["largest"]
    assert peaks(play, "steady", largest, "3G") and not peaks(
        play, "steady", largest * 21 // 20, "3G"
    )
    assert answer(fit, "steady", "--capacity=400M")["largest"] == 0
    assert not peaks(play, "steady", 1, "400M")
    assert answer(fit, "steady", "--at=1000")["at"]["fits"] is False


@pytest.mark.parametrize(
    ("job", "reason", "line"),
    [
        ("ragged_steps", "change from step to step", "loss(model(inputs))"),
        ("sample_by_sample", "differ in number", "for _ in range(size)"),
        ("leaking", "Each step would leave", "return torch.empty(size"),
        ("steady 1", "before its second optimizer step", None),
        ("accumulating_less", "6 passes at size 2 and 3 at size 4", None),
        ("graphed", "CUDA graphs", None),
    ],
)
def test_refusals(fit, job, reason, line):
    found = answer(fit, job, "--at=64")
    assert (found["largest"], found["at"]["peak_allocated_bytes"]) == (None, None)
    assert reason in found["reason"] and found["reason"] in fit(job).stdout
    if line:
        program = "probe.py" if job == "leaking" else "sized.py"
        assert f"{program}:{source_line(program, line)} " in found["off_curve"][0]["site"]


def test_a_length_with_too_few_sizes(fit):
    assert "give four sizes" in answer(fit, "attending", sizes=(32, 64, 128))["reason"]


def test_a_gpu_that_is_mostly_taken(run):
    """A context of 78 GiB stands for other processes."""
    settings = {"CUSIM_CAPACITY": "80G", "CUSIM_CONTEXT": "78G"}
    paths = [run("sized.py", "steady", size, **settings).job.out for size in SIZES]
    largest = json.loads(cutrace("fit", "--sizes=2,3,4", *paths, "--json").stdout)["largest"]
    reruns = [run("sized.py", "steady", size, **settings) for size in (largest, largest * 21 // 20)]
    assert [bool(rerun.point("end")["peaks"]) for rerun in reruns] == [True, False]


def test_paths_in_the_wrong_order(play):
    paths = [play("attending", size).job.out for size in (1024, 512, 128)]
    assert "in the order of --sizes?" in cutrace("fit", "--sizes=128,512,1024", *paths).stdout


def test_a_size_that_itself_runs_out(play, fit):
    assert not peaks(play, "steady", 500)
    assert "size 500 itself ran out" in fit("steady", sizes=(2, 3, 500), status=2).stderr
    assert (
        answer(fit, "steady", sizes=(2, 3, 4, 500))["largest"] == answer(fit, "steady")["largest"]
    )


def test_bundles_answer_as_their_traces_do(play, fit, tmp_path):
    for size in SIZES:
        cutrace("bundle", play("steady", size).job.out, "-o", tmp_path / f"{size}.zip")
    found = json.loads(
        cutrace("fit", "--sizes=2,3,4", *sorted(tmp_path.iterdir()), "--json").stdout
    )
    assert found["largest"] == answer(fit, "steady")["largest"] > max(SIZES)


def test_rings_that_have_wrapped(run, play):
    search = f"{ROOT / 'python'}:{TESTS}"
    settings = {"CUSIM_CAPACITY": "2G", "CUTRACE_SIZE": "1M", "PYTHONPATH": search}
    runs = [run("sized.py", "wrapping", size, **settings) for size in SIZES]
    assert all(each.process["detailed_from"] for each in runs)
    paths = [each.job.out for each in runs]
    found = json.loads(cutrace("fit", "--sizes=2,3,4", *paths, "--at=64", "--json").stdout)
    assert found["largest"] is None and "lost the start" in found["reason"]
    allocated = peaks(play, "wrapping", 64)[0]
    assert found["at"]["peak_allocated_bytes"] == pytest.approx(allocated, rel=0.01)
    assert peaks(play, "wrapping", found["largest_expandable"], "2G", EXPANDABLE)
    assert not peaks(play, "wrapping", found["largest_expandable"] * 5 // 4, "2G", EXPANDABLE)
