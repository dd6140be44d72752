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


def objects():
    """Each way in which an instance keeps an attribute, and the values that a graph's map has."""
    reader.reader_attribute.restype = reader.reader_item.restype = ctypes.c_void_p
    reader.reader_text_is.restype = ctypes.c_bool
    held, answers = ctypes.py_object, {}

    class Plain:
        def __init__(self):
            self.first, self.value = None, answers

    class Slotted:
        __slots__ = ("first", "value")
        __init__ = Plain.__init__

    class Derived(Slotted):
        pass

    class Crowded:
        def __init__(self):
            for number in range(40):
                setattr(self, f"other{number}", number)
            self.value = answers

    opened, module = Plain(), types.ModuleType("module")
    vars(opened)
    module.value = answers
    for index, instance in enumerate([Plain(), opened, Slotted(), Derived(), Crowded(), module]):
        for name, expected in ("value", id(answers)), ("absent", None):
            found = reader.reader_attribute(held(instance), name.encode())
            answers[f"{name} of {index}"] = found == expected
    for sequence in [Plain, Slotted], (Plain, Slotted):
        for index, expected in enumerate([id(Plain), id(Slotted), None]):
            answers[repr((sequence, index))] = reader.reader_item(held(sequence), index) == expected
    answers["no sequence"] = reader.reader_item(held("text"), 0) is None
    for number in 1, 200, 70000, 2**30 - 1:
        answers[repr(number)] = reader.reader_integer(held(number)) == number
    for other in 0, -1, 2**30, 1.0, None:
        answers[repr(other)] = reader.reader_integer(held(other)) == 0
    for start in "a", "\xe9", "\u4e2d", "\U0001f600":
        text = (start + "\n") * 3000
        answers[start] = reader.reader_text_is(held(text), 6000, text.encode())
        answers["too long " + start] = not reader.reader_text_is(held(text), 5999, text.encode())
    return {"compared": len(answers), "wrong": [case for case in answers if not answers[case]]}


print(json.dumps(globals()[sys.argv[2]]()))
