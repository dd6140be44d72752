"""Runs code that differs only in its file's name, in one subinterpreter after another."""

import os

import _interpreters

SOURCE = """
import sys
sys.path.insert(0, {folder!r})
import oracle
exec(compile("oracle.allocate()", "file{number}.py", "exec"))
"""

for number in range(4):
    interpreter = _interpreters.create()
    source = SOURCE.format(folder=os.path.dirname(__file__), number=number)
    failure = _interpreters.exec(interpreter, source)
    assert failure is None, failure
    _interpreters.destroy(interpreter)
