"""Has its holders sought in awkward places and at awkward moments. A `result` must be the same
without the tracer."""

import contextlib
import ctypes
import gc
import json
import mmap
import os
import queue
import random
import signal
import sys
import threading
import time
import traceback
import weakref

import torch
from marks import cutrace
from probe import MIB, refused, run_named, take
from torch import nn
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils.checkpoint import checkpoint

TOO_MUCH = 1 << 42
KEPT = []
LIBRARY = sys.argv.pop() if sys.argv[-1].endswith(".so") else None
AWKWARD = "fault", "abort", "wait", "spin", "stop"


def say(name, **facts):
    print(json.dumps({"name": name, **facts}), flush=True)


def keep():
    KEPT.append(take(MIB))
    say("kept", address=KEPT[0].data_ptr())


def run_out():
    return refused(lambda: take(TOO_MUCH))


def traps():
    """Every piece of its code notes, in shared memory, if it runs in another process."""
    owner, sprung, calls = os.getpid(), mmap.mmap(-1, 4096), []

    def trap(name, result=None):
        if os.getpid() != owner:
            sprung[: len(name)] = name.encode()
        return result

    class Guarded:
        __dict__ = property(lambda self: trap("__dict__"))
        __class__ = property(lambda self: trap("__class__"))

        def __getattribute__(self, name):
            return trap("__getattribute__", object.__getattribute__(self, name))

        def __del__(self):
            trap("__del__")

    class Key(str):
        def __hash__(self):
            return trap("__hash__", hash("_parameters"))

        def __eq__(self, other):
            return trap("__eq__", False)

    class Items(list):
        def __iter__(self):
            return trap("__iter__", super().__iter__())

        def __len__(self):
            return trap("__len__", 0)

    class Subclass(torch.Tensor):
        grad = grad_fn = property(lambda self: trap("a getter"))

        @classmethod
        def __torch_function__(cls, function, types, arguments=(), options=None):
            trap("__torch_function__")
            return super().__torch_function__(function, types, arguments, options)

    class Wrapper(torch.Tensor):
        @classmethod
        def __torch_dispatch__(cls, function, types, arguments=(), options=None):
            return trap("__torch_dispatch__", NotImplemented)

    class FunctionMode(TorchFunctionMode):
        def __torch_function__(self, function, types, arguments=(), options=None):
            return trap("a function mode", function)(*arguments, **options or {})

    class DispatchMode(TorchDispatchMode):
        def __torch_dispatch__(self, function, types, arguments=(), options=None):
            return trap("a dispatch mode", function)(*arguments, **options or {})

    def leaf():
        return torch.zeros(1024, device="cuda", requires_grad=True)

    guarded, module, items = Guarded(), nn.Linear(8, 8, device="cuda"), Items([take(512)])
    guarded.tensor = take(512)
    module.__dict__[Key("key")] = take(512)
    subclass = take(512).as_subclass(Subclass)
    wrapper = torch.Tensor._make_wrapper_subclass(
        Wrapper, (512,), device="cuda", dispatch_sizes_strides_policy="sizes"
    )
    wrapper.inner = take(512)
    with torch.autograd.graph.saved_tensors_hooks(torch.detach, lambda t: trap("unpack", t)):
        packed = leaf().exp().sum()
    inputs = leaf() + 1
    recomputed = checkpoint(lambda t: trap("recompute", t.exp()), inputs, use_reentrant=False).sum()
    addresses = [t.data_ptr() for t in (guarded.tensor, items[0], subclass, wrapper.inner, inputs)]
    del inputs
    base = leaf().exp()
    stale_view = base[:4]
    base.mul_(2)  # the view's grad_fn is now made again when it is next asked for
    gc.collect()
    garbage = Guarded()
    garbage.me, watcher = garbage, weakref.ref(garbage, lambda _: trap("a weak reference"))
    gc.callbacks.append(lambda *_: trap("a collection"))
    os.register_at_fork(before=lambda: calls.append("fork"))
    signal.signal(signal.SIGCHLD, lambda *_: calls.append("SIGCHLD"))
    sys.addaudithook(lambda *_: trap("an audit hook"))
    sys.setprofile(lambda *_: trap("a profiler"))
    sys.settrace(lambda *_: trap("a tracer"))
    gc.set_threshold(1)
    del garbage
    with FunctionMode(), DispatchMode():
        cutrace.dump()
        run_out()
    gc.set_threshold(700)
    say("walked", sprung=sprung[:64].rstrip(b"\0").decode(), calls=calls, addresses=addresses)
    if not (child := os.fork()):
        os._exit(0)
    os.waitpid(child, 0)
    say("forked", sprung=sprung[:64].rstrip(b"\0").decode(), calls=calls)
    sys.setprofile(None)
    sys.settrace(None)
    return packed, recomputed, stale_view, watcher


@contextlib.contextmanager
def busy_threads(problems):
    """One builds objects, one trains, and one frees a tensor whenever it is handed one."""
    stop, handed, freed = threading.Event(), queue.Queue(), queue.Queue()

    def build():
        while not stop.is_set():
            assert len(tuple([n] for n in range(500))) == 500

    def train():
        model = nn.Sequential(*(nn.Linear(32, 32, device="cuda") for _ in range(20)))
        while not stop.is_set():
            model(torch.zeros(4, 32, device="cuda")).sum().backward()

    def free():
        while box := handed.get():
            watcher = weakref.ref(box[0])
            box.clear()
            freed.put(watcher() is None)

    def guarded(work):
        try:
            work()
        except BaseException as error:
            problems.append(repr(error))

    threads = [threading.Thread(target=guarded, args=(work,)) for work in (build, train, free)]
    for thread in threads:
        thread.start()
    try:
        yield lambda box: (handed.put(box), freed.get())[1]
    finally:
        stop.set()
        handed.put(None)
        for thread in threads:
            thread.join()


class Interrupted(Exception):
    pass


def in_signal_handler(work):
    def handler(*_):
        raise Interrupted(work())

    signal.signal(signal.SIGUSR1, handler)
    try:
        signal.raise_signal(signal.SIGUSR1)
    except Interrupted as error:
        return error.args
    return "swallowed"


def under_a_timer(work):
    """A signal comes while the job waits for the walk, and its handler's exception must arrive."""
    results, is_armed = [], []

    def handler(*_):
        if is_armed:
            is_armed.clear()
            raise Interrupted

    signal.signal(signal.SIGALRM, handler)
    signal.setitimer(signal.ITIMER_REAL, 0.003, 0.003)
    results.append(work())
    with contextlib.suppress(Interrupted):
        is_armed.append(True)
        time.sleep(60)
        results.append("swallowed")
    signal.setitimer(signal.ITIMER_REAL, 0)
    return results


def in_backward(work):
    results, start = [], torch.zeros(64, device="cuda", requires_grad=True)
    middle = start.exp()
    middle.register_hook(lambda gradient: results.append(work()))
    middle.exp().sum().backward()
    return results, tuple(start.grad.shape)


def in_another_thread(work):
    results = []
    thread = threading.Thread(target=lambda: results.append(work()))
    thread.start()
    thread.join()
    return results


def in_except_block(work):
    try:
        raise KeyError("outer")
    except KeyError:
        return work(), repr(sys.exc_info()[1])


PLACES = in_signal_handler, under_a_timer, in_backward, in_another_thread, in_except_block


def caught_oom():
    try:
        take(TOO_MUCH)
    except torch.OutOfMemoryError as error:
        lines = [frame.lineno for frame in traceback.extract_tb(error.__traceback__)]
        return str(error).partition(". GPU")[0], lines, type(error.__context__).__name__


def busy(seed, count):
    """The first walks follow OOMs, the last one ends the job, and those between are dumps."""
    chance, problems, audited = random.Random(seed), [], []
    common = {"builtins.id", "object.__getattr__", "object.__setattr__", "sys._getframe"}
    sys.addaudithook(lambda event, _: event in common or audited.append(event))
    places = chance.sample(PLACES, len(PLACES))
    keep()
    with busy_threads(problems) as free_elsewhere:
        for index in range(count - 1):
            mine, box = take(512), [take(512)]
            watcher, place = weakref.ref(mine), places[index % len(places)]
            audited.clear()
            outcome = place(caught_oom if index < 2 else cutrace.dump)
            events = sorted(event for event in set(audited) if event.startswith(("gc.", "sys.")))
            del mine
            frees = watcher() is None, free_elsewhere(box)
            say(place.__name__, result=[outcome, frees, events, problems])
        with contextlib.suppress(ChildProcessError):
            say("a child", result=os.waitpid(-1, os.WNOHANG | 0x40000000))  # __WALL
        take(TOO_MUCH)


def repeated(count):
    keep()
    for _ in range(count):
        run_out()
    cutrace.dump()


class Twice(torch.autograd.Function):
    @staticmethod
    def forward(context, value):
        context.save_for_backward(value)
        return 2 * value

    @staticmethod
    def backward(context, gradient):
        return 2 * gradient


def with_spent_graph():
    """Its nodes refuse to say what they saved."""
    leaf = torch.zeros(64, device="cuda", requires_grad=True)
    loss = Twice.apply(leaf)[torch.arange(4, device="cuda")].sum()
    loss.backward()
    try:
        take(TOO_MUCH)
    except torch.OutOfMemoryError as error:
        say("error", result="Exception raised from" in str(error))
    return loss


def dump_without_gil():
    keep()
    ctypes.CDLL(None).cutrace_mark(4, b"")


def crowded():
    keep()
    gc.disable()
    dataset = [[] for _ in range(2_100_000)]
    run_out()
    return dataset


def awkward_library():
    return ctypes.CDLL(LIBRARY)


def awkward(way):
    """The object is in a large list, which the walk leaves until it has named the tensor."""

    class Slot(ctypes.Structure):
        _fields_ = ("number", ctypes.c_int), ("function", ctypes.c_void_p)

    class Specification(ctypes.Structure):
        _fields_ = (
            ("name", ctypes.c_char_p),
            ("sizes", ctypes.c_int * 2),
            ("flags", ctypes.c_uint),
            ("slots", ctypes.POINTER(Slot)),
        )

    traverse_slot, has_collector = 71, 1 << 14
    function = ctypes.cast(awkward_library()[f"traverse_{AWKWARD[way]}"], ctypes.c_void_p)
    slots = (Slot * 2)(Slot(traverse_slot, function))
    specification = Specification(b"awkward.Object", (16, 0), has_collector, slots)
    ctypes.pythonapi.PyType_FromSpec.restype = ctypes.py_object
    large = [None] * 200_000
    large[0] = ctypes.pythonapi.PyType_FromSpec(ctypes.byref(specification))()
    keep()
    say("awkward", result=run_out())
    with contextlib.suppress(ChildProcessError):
        say("a child", result=os.waitpid(-1, os.WNOHANG | 0x40000000))
    return large


def sandboxed():
    keep()
    if awkward_library().forbid_processes():
        sys.exit(77)
    run_out()


def in_torchscript(ending):
    """TorchScript turns the error into another before Python sees it."""
    unit = torch.jit.CompilationUnit("def grow(x: Tensor):\n    return x.repeat(1 << 30)\n")
    with contextlib.suppress(RuntimeError):
        unit.grow(take(MIB))
    if ending == 0:
        deadline = time.monotonic() + 60
        while not os.fstat(2).st_size and time.monotonic() < deadline:
            time.sleep(0.01)
        say("printed", size=os.fstat(2).st_size)
    (sys.exit, os.abort, lambda: os._exit(3), lambda: os.kill(os.getpid(), signal.SIGKILL))[
        ending
    ]()


if __name__ == "__main__":
    run_named(globals())
