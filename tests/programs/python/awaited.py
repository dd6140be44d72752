"""Has other threads allocate. Prints each size in MiB with the line that waits for it, if any.

usage: awaited.py WORKER_LIBRARY SCENE...
It runs beside allocate.py, with weight_loader.py installed.
"""

import ctypes
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import allocate
import weight_loader

MIB = 1 << 20
BUSY = -1

worker = ctypes.CDLL(sys.argv[1])


def size(mebibytes, is_awaited=True):
    print(mebibytes, sys._getframe(1).f_lineno if is_awaited else 0, flush=True)
    return ctypes.c_size_t(mebibytes * MIB)


def fallback():
    assert worker.take_either(ctypes.c_size_t(1 << 40), ctypes.c_size_t(MIB)) == 0


def requests():
    sizes = [MIB, 1 << 40, MIB, 1 << 41, MIB]
    assert [worker.serve_request(ctypes.c_size_t(size)) for size in sizes] == [0, 2, 0, 2, 0]


def proxy():
    worker.ask_and_sleep(size(2))
    worker.ask_and_sleep(size(4))


def spinning():
    worker.ask_and_spin(size(6))


def busy_elsewhere():
    """The call has returned, and what it left below the stack's end is still there."""
    worker.ask(size(26, is_awaited=False), 20000)
    while worker.result() == BUSY:
        sum(range(5000000))


def proxy_fails():
    assert worker.ask_and_sleep(size(1 << 20)) == 2


def proxy_alone():
    worker.ask(size(8, is_awaited=False), 50000)
    while worker.result() == BUSY:
        time.sleep(0.2)


def package():
    weight_loader.load([size(10), size(12), size(14)])


def pool():
    with ThreadPoolExecutor(1) as executor:
        executor.submit(weight_loader.take_later, size(16)).result()
        executor.submit(weight_loader.take_later, size(18)).result()


def native_task():
    """The task is a foreign function, so the workers have only the pool's own frames."""
    with ThreadPoolExecutor(2, initializer=allocate.use_gpu, initargs=[0]) as executor:
        list(executor.map(worker.take_later, [size(32), size(34)]))


def joined():
    def started(amount):
        thread = threading.Thread(target=weight_loader.take_later, args=[amount])
        thread.start()
        return thread

    started(size(20)).join()


def requests_in_turn():
    """Each has new threads at the same stacks. The one that waits is not the oldest."""

    def serve():
        for turn in range(40, 60, 2):
            weight_loader.load([size(turn)])
            weight_loader.load([size(turn + 1)])

    thread = threading.Thread(target=serve)
    thread.start()
    while thread.is_alive():
        time.sleep(0.01)


def unrelated():
    thread = threading.Thread(target=weight_loader.take_later, args=[size(22, is_awaited=False)])
    thread.start()
    while thread.is_alive():
        time.sleep(0.01)


def joins_another():
    thread = threading.Thread(target=weight_loader.take_later, args=[size(28, is_awaited=False)])
    other = threading.Thread(
        target=lambda: [time.sleep(0.01) for _ in iter(thread.is_alive, False)]
    )
    thread.start(), other.start()
    other.join()


def awaits_another():
    with ThreadPoolExecutor(2) as executor:
        future = executor.submit(weight_loader.take_later, size(30, is_awaited=False))
        executor.submit(lambda: [time.sleep(0.01) for _ in iter(future.done, True)]).result()


def two_wait():
    with ThreadPoolExecutor(1) as executor:
        both = threading.Event()
        executor.submit(both.wait)
        future = executor.submit(weight_loader.take_later, size(24, is_awaited=False))
        threading.Thread(target=lambda: (both.set(), future.result())).start()
        future.result()


def restless():
    """The other threads make and drop frames and code as fast as they can."""

    def churn():
        while not done.is_set():
            exec("def f(n): return n and [f(n - 1)]\nf(200)", {})

    done = threading.Event()
    others = [threading.Thread(target=churn) for _ in range(2)]
    for other in others:
        other.start()
    sys.setswitchinterval(1e-5)
    for _ in range(30):
        weight_loader.load([ctypes.c_size_t(1 << 40)])
    done.set()


allocate.use_gpu(0)
for scene in sys.argv[2:]:
    globals()[scene]()
