"""Events with shapes, modules and holders, numbered as the format's page has them."""

from support import format_writer as forge
from support.harness import MIB

NAMES = (
    "shape module layer dtype class_ model layers repeats holder path owner container length role "
    "view_bytes model_path traits optimizer last_run"
)
KEYS = {name: number for number, name in enumerate(NAMES.split())}
FLOAT32, BFLOAT16 = 6, 15
LOCAL, GLOBAL, ATTRIBUTE = 1, 2, 3
PARAMETER, OPTIMIZER_STATE = 1, 4
OF_FAILURE, OF_DUMP = 1, 2
HOLDER, WALK, BEGAN, COMPLETE, BY_PYTORCH, PYTORCHS_OOM = 38, 39, 2, 3, 1, 8
BASE, SEGMENT = 1 << 40, 1 << 36


class Scene:
    """One segment, whose tensors are 1 MiB each and are known by their places in it. Every event
    is a millisecond after the last."""

    def __init__(self):
        self.events = forge.python_site(1, "/w/train.py", "step")
        self.labels = self.time = self.live = 0
        self.add(forge.ALLOC, address=BASE, size=SEGMENT, flags=BY_PYTORCH, stack=1)

    def add(self, kind, payload=b"", **fields):
        self.time += 1000
        self.events.append(forge.event(kind, payload, time=self.time, **fields))

    def label(self, **fields):
        self.labels += 1
        self.events.append(forge.label(self.labels, {KEYS[k]: v for k, v in fields.items()}))
        return self.labels

    def tensor(self, place, label=0, module=0, kind=forge.TENSOR, stack=1):
        self.live += MIB if kind == forge.TENSOR else -MIB
        where = {"address": BASE + place * MIB, "size": MIB, "a": self.live, "b": SEGMENT}
        self.add(kind, stack=stack, label=label, module=module, **where)

    def free(self, place):
        self.tensor(place, kind=forge.TENSOR_FREE)

    def fail(self, label=0, module=0):
        fields = {"size": 2 * SEGMENT, "flags": PYTORCHS_OOM, "a": self.live, "b": SEGMENT}
        self.add(forge.FAILURE, forge.v(0, 0, 1), stack=1, label=label, module=module, **fields)

    def walk(self, subject, holders):
        """`holders` has a label for each place."""
        self.add(WALK, address=subject, a=BEGAN)
        for place, label in holders.items():
            self.add(HOLDER, address=BASE + place * MIB, label=label)
        self.add(WALK, address=subject, a=COMPLETE)

    def save(self, folder, *later_batches, **identity):
        path = folder / "labelled.cutrace"
        batches = (self.events[at : at + 50_000] for at in range(0, len(self.events), 50_000))
        path.write_bytes(forge.trace(*batches, *later_batches, **identity))
        return path


LOGITS, HIDDEN = "float32[2,4096,151936]", "bfloat16[2,4096,896]"
MLP = "model.layers.3.mlp"
OUTPUTS = "held by self.outputs (list of 40), attribute of Net"
LOSS = "held by loss, local of step"


def failed_step():
    """The tensor at place 0 is replaced before the OOM. The walk after it finds holders for places
    0 and 1, and none for 2. Place 3 is freed before the walk, and 4 is made after it."""
    scene = Scene()
    logits = scene.label(shape=[2, 4096, 151936], dtype=FLOAT32)
    hidden = scene.label(shape=[2, 4096, 896], dtype=BFLOAT16)
    head = scene.label(module="lm_head", class_="Linear", model="Net")
    mlp = scene.label(
        module="model._orig_mod.layers.3.mlp", model="Net", repeats=8, layer=3, layers=8
    )
    scene.tensor(0, logits, head)
    scene.free(0)
    scene.tensor(0, hidden, mlp)
    scene.tensor(1)
    scene.tensor(2, logits, scene.label(class_="Net"))
    scene.tensor(3, hidden)
    scene.fail(logits, head)
    scene.free(3)
    in_list = {"path": "self.outputs[*]", "owner": "Net", "container": "list", "length": 40}
    outputs = scene.label(holder=ATTRIBUTE, dtype=BFLOAT16, **in_list)
    loss = scene.label(holder=LOCAL, path="loss", owner="step", dtype=FLOAT32)
    scene.walk(OF_FAILURE, {0: outputs, 1: loss})
    scene.tensor(4)
    scene.free(0)
    return scene


# The shape, dtype, module and holder of that step's tensors, in the order of their allocation.
FAILED_STEP = [
    (LOGITS, "float32", "lm_head", ""),
    (HIDDEN, "bfloat16", MLP, OUTPUTS),
    ("", "float32", "", LOSS),
    (LOGITS, "float32", "Net", "no holder found"),
    (HIDDEN, "bfloat16", "", ""),
    ("", "", "", ""),
]
FAILED_REQUEST = (LOGITS, "float32", "lm_head", "")
