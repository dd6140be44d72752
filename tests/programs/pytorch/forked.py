"""Runs tasks on PyTorch, each in a child that is forked before CUDA starts, and so has a GPU, an
allocator and a trace of its own. It reads a JSON line for each, and answers with one.

A task names a function of the module on the command line, its arguments, and environment variables.
"""

import importlib
import json
import os
import sys
import traceback

import cutrace

scenes = importlib.import_module(sys.argv[1])

for line in sys.stdin:
    if os.fork() == 0:
        try:
            task = json.loads(line)
            os.environ.update(task["environment"])
            answer = {"result": getattr(scenes, task["scene"])(**task["arguments"])}
            cutrace.dump()  # waits for the recorder
        except BaseException:
            answer = {"error": traceback.format_exc()}
        print(json.dumps(answer), flush=True)
        os._exit(0)
    assert os.wait()[1] == 0
