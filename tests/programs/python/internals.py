"""Asks the reader what the interpreter also knows. usage: internals.py READER QUESTION"""

import argparse
import ctypes
import dataclasses
import gc
import json
import sys
import types

reader = ctypes.CDLL(sys.argv[1])
reader.reader_start.restype = reader.reader_is_collecting.restype = ctypes.c_bool
assert reader.reader_start()


def collector():
    seen = {"before": reader.reader_is_collecting()}

    class Dying:
        def __init__(self, label):
            self.label = label

        def __del__(self):
            seen[self.label] = reader.reader_is_collecting()

    Dying("last reference")
    for label in "collect()", "threshold":
        cycle = Dying(label)
        cycle.me = cycle
        del cycle
        kept = []
        while label not in seen:
            kept.append(gc.collect() if label == "collect()" else [[] for _ in range(1000)])
    seen["after"] = reader.reader_is_collecting()
    return seen


def code_objects(code):
    yield code
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from code_objects(constant)


def lines():
    """Every instruction of two library modules, against PyCode_Addr2Line."""
    pythons = ctypes.pythonapi.PyCode_Addr2Line
    pythons.argtypes = reader.reader_line.argtypes = [ctypes.py_object, ctypes.c_int]
    compared, wrong = 0, []
    for module in argparse, dataclasses:
        with open(module.__file__, "rb") as source:
            top = compile(source.read(), module.__file__, "exec")
        for code in code_objects(top):
            for offset in range(0, len(code.co_code), 2):
                compared += 1
                if reader.reader_line(code, offset) != max(0, pythons(code, offset)):
                    wrong.append([code.co_name, offset])
    return {"compared": compared, "wrong": wrong}


print(json.dumps(globals()[sys.argv[2]]()))
