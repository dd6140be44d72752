"""A snapshot's backward passes: their steps, their gradients and their lines."""

import traceback

import pytest
from support.bundling import bundle
from support.harness import MIB, cutrace
from support.snapshot_output import entry, report, save, segment, stack

TORCH = "/env/lib/python3.12/site-packages/torch"
ALLOCATOR = "c10::cuda::CUDACachingAllocator::Native::DeviceCachingAllocator::malloc(long)"
LAYERS, WEIGHT, ACTIVATION = 5, 4, 6  # sizes in MiB


def native(*functions):
    return [("??", function, 0) for function in functions]


def main(line):
    return [("/job/train.py", "main", line), ("/job/train.py", "<module>", 99)]


OPERATOR = native(ALLOCATOR, "at::detail::empty_cuda(long)", "at::_ops::mm::call(at::Tensor)")
ENGINE = OPERATOR + native(
    "torch::autograd::generated::MmBackward0::apply(std::vector<at::Tensor>&&)",
    "torch::autograd::Engine::evaluate_function(torch::autograd::Node*)",
    "torch::autograd::Engine::thread_init(int, bool)",
    "__clone",
)
BUILD = [(f"{TORCH}/nn/modules/module.py", "_apply", 900), *main(10)]
LAYER = [
    ("/job/net.py", "forward", 5),
    (f"{TORCH}/nn/modules/module.py", "_call_impl", 1),
    *main(20),
]
SEED = [
    (f"{TORCH}/autograd/__init__.py", "_make_grads", 220),
    (f"{TORCH}/autograd/__init__.py", "backward", 340),
    (f"{TORCH}/_tensor.py", "backward", 640),
    *main(30),
]
ZERO_GRAD = [(f"{TORCH}/optim/optimizer.py", "zero_grad", 970), *main(40)]


class History:
    """Gives each block a segment of its own."""

    def __init__(self):
        self.entries, self.sizes, self.live = [], [], set()

    def note(self, action, block, frames, **fields):
        fields |= {"frames": stack(*frames), "time_us": 1000 + 10 * len(self.entries)}
        self.entries.append(entry(action, 100 * block, self.sizes[block], **fields))

    def old(self, size):
        self.live.add(len(self.sizes))
        self.sizes.append(size)
        return len(self.sizes) - 1

    def take(self, size, frames, **fields):
        self.note("alloc", block := self.old(size), frames, **fields)
        return block

    def drop(self, block, frames=()):
        self.live.remove(block)
        for action in ("free_requested", "free_completed"):
            self.note(action, block, frames)

    def step(self, engine, layer=LAYER, seed=SEED, **fields):
        """Returns the gradients. Each layer has a temporary, as a loop with steps would."""
        kept = []
        for _ in range(LAYERS):
            temporary = self.take(2, layer)
            kept.append(self.take(ACTIVATION, [("/job/net.py", "relu", 2), *layer]))
            self.drop(temporary)
        if seed:
            self.drop(self.take(2, seed))
        gradients = []
        while kept:
            gradients.append(self.take(WEIGHT, engine, **fields))
            self.drop(kept.pop())
        return gradients

    def save(self, folder):
        segments = [
            segment(size if i in self.live else -size, address=entry("", 100 * i, 0)["addr"])
            for i, size in enumerate(self.sizes)
        ]
        return save(folder / "s.pickle", segments, self.entries)


def trained(engine, steps=1, **options):
    history, gradients = History(), []
    for _ in range(LAYERS):
        history.take(WEIGHT, BUILD)
    for _ in range(steps):
        for gradient in gradients:
            history.drop(gradient, ZERO_GRAD)
        gradients = history.step(engine, **options)
    return history


def device(path):
    return report(path, "--at", "end")["devices"][0]


def assert_trains(path, steps, name):
    shown = device(path)
    assert (shown["inferred_steps"]["kind"], shown["inferred_steps"]["count"]) == (
        "training",
        steps,
    )
    assert shown["live_uses"]["gradients"] == shown["live_uses"]["weights"] == LAYERS * WEIGHT * MIB
    (site,) = [s for s in shown["live_sites"] if not s["name"].startswith("train.py:10")]
    assert site["name"] == name
    return site


def exported(path):
    cutrace("export", path, "-o", out := path.with_name("exported.pickle"))
    return out


@pytest.mark.parametrize("steps", [1, 3])
@pytest.mark.parametrize(
    ("engine", "name"),
    [
        (ENGINE, "train.py:30 main -> MmBackward0 -> aten::mm"),
        ([], "train.py:30 main -> torch._tensor.backward"),
        ([("/job/net.py", "hook", 8)], "net.py:8 hook -> backward"),
        (
            [("/job/net.py", "backward", 8), (f"{TORCH}/autograd/function.py", "apply", 300)],
            "net.py:8 backward -> backward",
        ),
    ],
    ids=["native", "frameless", "hook", "function"],
)
def test_backward_goes_under_the_line_that_called_it(tmp_path, engine, name, steps):
    path = trained(engine, steps).save(tmp_path)
    for form in (path, bundle(path)[0], exported(path)):
        assert_trains(form, steps, name)


def test_a_loop_over_layers_is_no_step(tmp_path):
    path = trained(ENGINE, layer=[("/job/net.py", "layer", 5), *main(20)]).save(tmp_path)
    assert_trains(path, 1, "train.py:30 main -> MmBackward0 -> aten::mm")
    assert "one for each backward pass" in cutrace("report", path).stdout


def test_a_pass_that_was_given_its_gradient_borrows_no_line(tmp_path):
    history = trained(ENGINE, steps=0)
    for gradient in history.step(ENGINE):
        history.drop(gradient)
    history.step(ENGINE, seed=None)
    site = assert_trains(history.save(tmp_path), 2, "(unknown site) -> MmBackward0 -> aten::mm")
    assert site["user_frame"] is None


def test_an_empty_stack_is_no_backward_without_a_sign_of_training(tmp_path):
    shown = device(trained([], seed=None).save(tmp_path))
    assert shown["inferred_steps"]["kind"] != "training"
    assert shown["live_uses"]["gradients"] == 0


def test_another_python_thread_is_no_part_of_the_pass(tmp_path):
    history = trained([], steps=0)
    history.drop(history.take(2, SEED))
    thread = ("/usr/lib/python3.12/threading.py", "_bootstrap", 1030)
    history.take(WEIGHT, [("/job/data.py", "prefetch", 3), thread])
    history.take(WEIGHT, [])
    shown = device(history.save(tmp_path))
    assert shown["live_uses"]["gradients"] == WEIGHT * MIB
    assert {"data.py:3 prefetch", "train.py:30 main -> torch._tensor.backward"} < {
        site["name"] for site in shown["live_sites"]
    }


def test_a_history_that_starts_late_has_gradients(tmp_path):
    history = History()
    old = [history.old(WEIGHT) for _ in range(2 * LAYERS)]
    history.drop(history.take(80, LAYER))
    for gradient in old[LAYERS:]:
        history.drop(gradient, ZERO_GRAD)
    history.step(ENGINE)
    shown = device(history.save(tmp_path))
    for uses in (shown["peak_uses"], shown["live_uses"]):
        assert uses["gradients"] == uses["other"] == LAYERS * WEIGHT * MIB


def test_an_oom_in_backward_has_the_line(tmp_path):
    history = trained([])
    history.entries.append(
        {"action": "oom", "size": 900 * MIB, "device_free": MIB, "frames": [], "time_us": 9000}
    )
    assert report(history.save(tmp_path))["oom"]["user_frame"]["line"] == 30


@pytest.mark.parametrize(
    ("engine", "detail"), [(ENGINE, "MmBackward0 -> aten::mm"), ([], "backward")]
)
def test_forward_frames_give_the_line_that_made_the_node(tmp_path, engine, detail):
    printed = traceback.format_list([(f, line, name, "y = x @ w") for f, name, line in LAYER[::-1]])
    path = trained(engine, 2, forward_frames=[7, "", '  File "cut', *printed]).save(tmp_path)
    for form in (path, bundle(path)[0], exported(path)):
        site = assert_trains(form, 2, f"net.py:5 forward -> {detail}")
        forward = site["stack"][site["forward_call_from"] :]
        assert [(f["function"], f["line"]) for f in forward] == [frame[1:] for frame in LAYER]


def test_a_program_with_no_python_goes_by_what_called_the_operator(tmp_path):
    history = History()
    history.take(WEIGHT, OPERATOR + native("Net::forward(at::Tensor)", "main"))
    assert device(history.save(tmp_path))["live_sites"][0]["name"] == "Net::forward -> aten::mm"


@pytest.mark.parametrize("steps", [1, 2, 3, 6])
def test_state_made_in_the_step_of_the_peak_is_no_temporary(tmp_path, steps):
    def in_optimizer(line):
        return [(f"{TORCH}/optim/adam.py", "step", line), *main(35)]

    history = History()
    for step in range(steps):
        gradients = history.step(ENGINE)
        if step == 0:
            history.take(40, in_optimizer(180))
        history.drop(history.take(30, in_optimizer(500)))
        for gradient in gradients:
            history.drop(gradient, ZERO_GRAD)
    uses = report(history.save(tmp_path))["devices"][0]["peak_uses"]
    # Only a second step shows which of the two is made again.
    state, temporaries = (40, 30) if steps > 1 else (70, 0)
    assert (uses["optimizer_state"], uses["temporaries"]) == (state * MIB, temporaries * MIB)


def test_hashed_names_keep_a_blas_workspace_out_of_the_activations(tmp_path):
    history = History()
    history.take(8, [*native(ALLOCATOR, "at::cuda::getCurrentCUDABlasHandle()"), *LAYER])
    history.step(ENGINE)
    cutrace("bundle", history.save(tmp_path), "--hash-names", "-o", tmp_path / "hashed.zip")
    uses = report(tmp_path / "hashed.zip", "--at", "end")["devices"][0]["live_uses"]
    assert (uses["other"], uses["activations"]) == (8 * MIB, 0)
