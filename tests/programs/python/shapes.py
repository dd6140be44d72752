"""Allocates from every shape of Python code. usage: shapes.py CASE..."""

import asyncio
import contextlib
import ctypes
import functools
import gc
import marshal
import os
import sys
import threading

from oracle import allocate, attach, note, take


def run(source, file="<made>", **names):
    exec(compile(source, file, "exec"), dict(globals(), **names))


def generators():
    def inner():
        yield allocate()
        try:
            yield take(note())
        except KeyError:
            yield allocate()
        finally:
            allocate()

    def outer():
        allocate()
        yield from inner()

    @contextlib.contextmanager
    def managed():
        allocate()
        yield
        allocate()

    list(outer())
    for _ in outer():
        allocate()
    generator = outer()
    next(generator)
    generator.send(None)
    generator.throw(KeyError())
    generator.close()
    with managed():
        allocate()


def coroutines():
    async def numbers():
        for _ in range(2):
            await asyncio.sleep(0)
            yield allocate()

    async def leaf():
        allocate()
        await asyncio.sleep(0)
        take(note())

    async def main():
        await leaf()
        await asyncio.gather(leaf(), leaf())
        return [allocate() async for _ in numbers()]

    asyncio.run(main())


def executed():
    exec("allocate()\n\nallocate()")
    eval("take(note())")
    run("\n" * 70000 + "def far():\n    allocate()\nfar()")
    exec(marshal.loads(marshal.dumps(compile("\n\nallocate()", "loaded.py", "exec"))))


def names():
    class Text(str):
        pass

    for name in ["café", "训练", "𠮷田"]:
        run(f"def {name}():\n    allocate()\n{name}()", f"/données/{name}.py")
    for file in ["😀.py", "latin\udce9\udcff.py", "a\nb\x1b[0m.py", '"%s%n\\.py', "x" * 1000]:
        run("allocate()", file)
    # The same bytes in memory, at two widths.
    for file in ["\x41\x41\xe9\x41", "\u4141\u41e9"]:
        run("allocate()", file)
    run("allocate()", Text("subclass.py"))
    run("allocate()", Text("sous-classé-训.py"))


def reused_addresses():
    """Each code object differs from the last in one thing only, and takes its place."""
    sources = [("def f():\n allocate()", f"file{i}.py") for i in range(10)]
    sources += [(f"def g{i}():\n allocate()\nf = g{i}", "same.py") for i in range(10)]
    sources += [("def f():\n" + "\n" * i + " allocate()", "same.py") for i in range(10)]
    sources += [("\n" * i + "def f():\n allocate()", "same.py") for i in range(10)]
    addresses = set()
    for source, file in sources * 2:
        scope = {"allocate": allocate}
        exec(compile(source, file, "exec"), scope)
        addresses.add(id(scope["f"].__code__))
        scope["f"]()
        scope.clear()
        gc.collect(0 if getattr(sys, "_is_gil_enabled", lambda: True)() else 2)
    assert len(addresses) < len(sources) * 2


def small_scopes():
    class Body:
        size = allocate()

        def __init__(self):
            allocate()

        @property
        def value(self):
            return allocate()

        def __getitem__(self, _):
            return take(note())

    (lambda: (lambda: allocate())())()
    [allocate() for _ in range(2)]
    {allocate(): [take(note()) for _ in range(2)] for _ in range(2)}
    sum(allocate() for _ in range(2))
    for _ in range(80):  # enough for the interpreter to specialize these, and inline them
        body = Body()
        assert body.value != body[0]


def multiple_lines():
    def decorate(function):
        allocate()
        return function

    # fmt: off
    @decorate
    @decorate
    def unused(
        first=allocate(),  # noqa: B008
    ):
        pass

    allocate(
        1,
        allocate(
            2,
        ),
        3,
    )
    (threading
        .Thread(target=allocate)
        .run())
    _ = (allocate()
         if allocate() == 0
         else None)
    # fmt: on
    try:
        raise KeyError
    except KeyError:
        allocate()
    finally:
        allocate()


def large_function():
    lines = ["def large(x):"]
    for i in range(3000):
        lines.append(f"    x = x + {i}" + " + x * 0" * (150 if i % 1000 == 0 else 1))
        if i % 150 == 0:
            lines.append("\n" * (i // 5) + "    allocate(" + "\n" * (i // 10) + "x)")
    run("\n".join([*lines, "large(0)"]))


def threads():
    together = threading.Barrier(4)

    def nested(depth):
        return nested(depth - 1) if depth else allocate()

    def work(depth):
        attach()
        together.wait()  # all alive at once, so each has its own copy of the bytecode
        for _ in range(10):
            nested(depth)
            take(note())
        together.wait()

    for turn in range(3):  # later threads meet the stacks of earlier ones, at other addresses
        threading.stack_size((4 + turn) << 20)
        workers = [threading.Thread(target=work, args=(turn + depth,)) for depth in range(4)]
        for worker in workers:
            worker.start()
        for worker in workers:
            worker.join()


def through_native_code():
    @ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_void_p, ctypes.c_void_p)
    def compare(first, second):
        return functools.reduce(lambda *_: allocate(), [1, 2])

    @ctypes.CFUNCTYPE(ctypes.c_void_p, ctypes.c_void_p)
    def foreign_thread(_):
        attach()
        allocate()

    libc, thread = ctypes.CDLL(None), ctypes.c_ulong()
    libc.qsort((ctypes.c_int * 2)(), 2, 4, compare)
    sorted([1, 2], key=allocate)
    assert libc.pthread_create(ctypes.byref(thread), None, foreign_thread, None) == 0
    libc.pthread_join(thread, None)


def watched():
    allocate()
    for _ in range(2):
        take(note())


def tracing():
    def tracer(frame, event, _):
        if frame.f_code is watched.__code__:
            allocate()
        return tracer

    for install in sys.settrace, sys.setprofile:
        install(tracer)
        watched()
        install(None)
    if hasattr(sys, "monitoring"):
        monitoring, events = sys.monitoring, sys.monitoring.events
        monitoring.use_tool_id(2, "test")
        for event in events.PY_START, events.LINE, events.CALL, events.INSTRUCTION:
            monitoring.register_callback(2, event, allocate)
            monitoring.set_local_events(2, watched.__code__, event)
            watched()
        monitoring.set_local_events(2, watched.__code__, 0)


def destructors():
    class Dying:
        def __del__(self):
            allocate()

    def drops_its_locals():
        _ = Dying()

    def fails():
        return [Dying(), 1 / 0]

    def suspended():
        try:
            yield
        finally:
            allocate()

    def makes_cells(captured):
        return lambda: captured

    Dying()
    drops_its_locals()
    with contextlib.suppress(ZeroDivisionError):
        fails()
    next(suspended())
    # Up to 3.11 the collector also runs while a frame is being set up.
    thresholds = gc.get_threshold()
    for threshold in range(1, 8):
        gc.collect(0)
        cycle = Dying()
        cycle.me = cycle
        del cycle
        gc.set_threshold(threshold)
        [makes_cells(0), makes_cells(1), makes_cells(2)]
        gc.set_threshold(*thresholds)
    gc.collect()


def deep_recursion():
    def descend(depth):
        return descend(depth - 1) if depth else allocate()

    sys.setrecursionlimit(5000)
    for depth in [*range(505, 512), 2000]:
        descend(depth)


if __name__ == "__main__":
    for case in sys.argv[1:]:
        os.write(1, f"{case!r}\n".encode())
        globals()[case]()
