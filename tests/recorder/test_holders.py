"""The walk under each interpreter: its table of offsets against the headers, and a whole walk."""

import subprocess
import sys

import pytest
from support.format_reader import BATCH, Trace
from support.harness import ONE_ALLOCATION, ROOT
from support.holders import STATES, WALK
from support.interpreters import REQUIRED, VERSIONS, builds, each_version, minor

CHECK = """
#define Py_BUILD_CORE 1
#include <Python.h>
#include <frameobject.h>
#include <structmember.h>
{includes}
#include "recorder/holders/offsets.h"

int main(void)
{{
    const struct object_offsets *row = object_offsets;
    while (row < object_offsets + COUNT_OF(object_offsets) - 1 && row->minor != PY_MINOR_VERSION)
        row++;
    {comparisons}
}}
"""


def headers(number):
    frames = {11: "pycore_frame.h", 14: "pycore_interpframe_structs.h"}
    names = ["pystate.h"] if number == 7 else ["pycore_pystate.h"]
    names += ["pycore_interp.h"] * (number >= 9)
    return names + [name for first, name in frames.items() if number >= first]


def meanings(number):
    def member(struct, name, exists=True):
        return f"offsetof({struct}, {name})" if exists else "ABSENT"

    frame = "_PyInterpreterFrame" if number >= 11 else "PyFrameObject"
    variables = "co_localsplusnames" if number >= 11 else "co_varnames"
    table = {
        "row->minor": "PY_MINOR_VERSION",
        "row->frame_locals": member(frame, "f_locals"),
        "row->generator_frame": member("PyGenObject", "gi_iframe", number >= 11),
        "(row->generator_frame)": member("PyCoroObject", "cr_iframe", number >= 11),
        "((row->generator_frame))": member("PyAsyncGenObject", "ag_iframe", number >= 11),
        "row->code_variables": member("PyCodeObject", variables),
        "row->code_cells": member("PyCodeObject", "co_cellvars", number < 11),
        "row->code_free_variables": member("PyCodeObject", "co_freevars", number < 11),
        "row->function_code": member("PyFunctionObject", "func_code"),
        "row->function_closure": member("PyFunctionObject", "func_closure"),
        "row->function_name": member("PyFunctionObject", "func_qualname"),
        "row->tuple_items": member("PyTupleObject", "ob_item"),
        "OBJECT_CLASS": member("PyObject", "ob_type"),
        "OBJECT_SIZE": member("PyVarObject", "ob_size"),
        "(OBJECT_SIZE)": member("PyDictObject", "ma_used"),
        "SET_SIZE": member("PySetObject", "used"),
        "TYPE_IS_HEAP": "Py_TPFLAGS_HEAPTYPE",
        "TYPE_HAS_COLLECTOR": "Py_TPFLAGS_HAVE_GC",
        "TYPE_IS_TUPLE": "Py_TPFLAGS_TUPLE_SUBCLASS",
        "TYPE_IS_EXCEPTION": "Py_TPFLAGS_BASE_EXC_SUBCLASS",
        "MEMBER_OBJECT": "T_OBJECT",
        "MEMBER_OBJECT_OR_UNSET": "T_OBJECT_EX",
    }
    slots = {"NAME": "name", "BASIC_SIZE": "basicsize", "FLAGS": "flags", "TRAVERSE": "traverse"}
    slots |= {"METHODS": "methods", "MEMBERS": "members", "GETTERS": "getset", "BASE": "base"}
    slots |= {"DICT": "dict", "IS_COLLECTED": "is_gc", "ANCESTORS": "mro"}
    table |= {f"CLASS_{ours}": member("PyTypeObject", f"tp_{name}") for ours, name in slots.items()}
    for ours, theirs, names in (
        ("member", "PyMemberDef", ["type", "offset"]),
        ("getter", "PyGetSetDef", ["get", "closure"]),
        ("method", "PyMethodDef", []),
    ):
        struct = f"struct {ours}_definition"
        table[f"sizeof({struct})"] = f"sizeof({theirs})"
        table |= {member(struct, name): member(theirs, name) for name in names}
    state = "_PyRuntimeState" if number <= 8 else "PyInterpreterState"
    distance = f"{member(state, 'gc.collecting')} - {member(state, 'gc.generations')}"
    table[f"{distance} <= COLLECTOR_HEADS_WITHIN && ({distance}) % 8 == 0"] = "true"
    if number >= 8:
        table["COLLECTOR_NEXT"] = f"{member('PyGC_Head', '_gc_next')} - sizeof(PyGC_Head)"
    if number >= 11:
        table["FRAME_OBJECT_DATA"] = member("PyFrameObject", "f_frame")
    if number >= 14:
        table["SLOT_TAGS"] = "Py_INT_TAG"
    return table


def output(*arguments):
    result = subprocess.run(arguments, capture_output=True, text=True, timeout=300)
    assert result.returncode == 0, result.stderr
    return result.stdout


@each_version()
def test_the_offsets_equal_the_headers(tmp_path, version):
    if "t" in version:
        pytest.skip("a free-threaded build is not walked")
    where = "import sysconfig; print(sysconfig.get_config_var('INCLUDEPY'))"
    folder = tmp_path / output(builds(version)[0], "-c", where).strip()
    if not (folder / "Python.h").exists():
        give_up = pytest.fail if REQUIRED and version in VERSIONS else pytest.skip
        give_up(f"the headers of Python {version} are not installed")
    table = meanings(minor(version))
    names = headers(minor(version)) + ["pycore_stackref.h"] * (minor(version) >= 14)
    (tmp_path / "check.c").write_text(
        CHECK.format(
            includes="\n".join(f"#include <internal/{name}>" for name in names),
            comparisons="\n".join(
                f'printf("%d %d\\n", (int)({ours}), (int)({theirs}));'
                for ours, theirs in table.items()
            ),
        )
    )
    includes = [f"-I{path}" for path in (folder, folder / "internal/mimalloc", ROOT / "src")]
    output("cc", "-w", "-O1", *includes, "-o", tmp_path / "check", tmp_path / "check.c")
    pairs = [line.split() for line in output(tmp_path / "check").splitlines()]
    assert {name: pair for name, pair in zip(table, pairs, strict=True) if len(set(pair)) > 1} == {}


# By its name alone, a library passes for PyTorch's bindings. The rest is for the walk to meet.
DUMP = """
import asyncio, collections, functools, sys, threading, cutrace
bindings = [ctypes.CDLL(path) for path in sys.argv[1:]]
threading.Thread(target=threading.Event().wait, daemon=True).start()
suspended, cycle = (n for n in range(3)), collections.deque()
next(suspended), cycle.append(cycle)
del cycle
for index in range(2):
    functools.lru_cache()(lambda: [cutrace.dump() for _ in [index]])()
"""


def walk_states(job):
    (path,) = job.traces()
    trace = Trace(path.read_bytes())
    events = [event for chunk in trace.chunks if chunk.type == BATCH for event in trace.read(chunk)]
    return [STATES[event.a] for event in events if event.kind == WALK]


@each_version()
def test_every_build_with_a_gil_is_walked_to_the_end(job, version):
    bindings = job.folder / "libtorch_python.so"
    output("cc", "-shared", f"-Wl,-soname,{bindings.name}", "-o", bindings, "-xc", "/dev/null")
    program = builds(version)[0], "-B", "-c", ONE_ALLOCATION + DUMP, bindings
    assert job.run(*program, PYTHONPATH=ROOT / "python").stderr == ""
    assert walk_states(job) == (["unsupported"] if "t" in version else ["began", "complete"]) * 2


def test_a_process_without_pytorch_is_not_walked(job):
    job.run(sys.executable, "-B", "-c", ONE_ALLOCATION + DUMP, PYTHONPATH=ROOT / "python")
    assert list(job.out.glob("*.dump.txt")) and walk_states(job) == []
