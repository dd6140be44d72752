"""Two multiprocessing children allocate 1 and 2 MiB. usage: workers.py START_METHOD [ranked]"""

import multiprocessing
import os
import sys

import allocate


def work(index, ranked):
    if ranked:
        os.environ.update(RANK=str(index), WORLD_SIZE="2")
    allocate.use_gpu(0)
    allocate.allocate(index + 1)


if __name__ == "__main__":
    context = multiprocessing.get_context(sys.argv[1])
    children = [context.Process(target=work, args=(i, len(sys.argv) > 2)) for i in range(2)]
    for child in children:
        child.start()
    for child in children:
        child.join()
    sys.exit(any(child.exitcode for child in children))
