"""Each row of the layout table against its interpreter, and builds that have no row."""

import json
import subprocess
from pathlib import Path

import pytest
from support.harness import BUILD, PROGRAMS, ROOT, recorder_lines
from support.interpreters import READER, REQUIRED, VERSIONS, builds, command, each_version, minor

CHECK = """
#define Py_BUILD_CORE 1
#include <Python.h>
#include <frameobject.h>
#include <stddef.h>
#include <structmember.h>
{includes}
#include "recorder/python/layout.h"

static int kind_bit(void)
{{
    PyASCIIObject text = {{.state = {{.kind = 7, .compact = 1, .ascii = 1}}}};
    uint32_t state = FIELD(uint32_t, &text.state, 0);
    return state >> __builtin_ctz(state) == 31 ? __builtin_ctz(state) : ABSENT;
}}

bool find(struct python_layout *row, const char *version)
{{
    struct python_build build = {{version, &_PyRuntime, &PyCode_Type, &PyType_Type}};
    return python_layout_find(row, &build);
}}

void check(void)
{{
    struct python_layout row;
    if (!find(&row, PY_VERSION))
        abort();
    {comparisons}
}}
"""

RUN_CHECK = """
import ctypes, sys
library = ctypes.CDLL(sys.argv[1])
library.check()
library.find.restype = ctypes.c_bool
for ending in ".0a1", ".0b4", ".0rc1", ".9+":
    version = "3.%d%s" % (sys.version_info[1], ending)
    known = library.find(ctypes.create_string_buffer(1024), version.encode())
    assert known == (ending in (".0rc1", ".9+")), version
"""


def headers(number):
    if number <= 8:
        return ["pystate.h" if number == 7 else "pycore_pystate.h"]
    frames = ["pycore_interpframe_structs.h" if number >= 14 else "pycore_frame.h"]
    return ["pycore_interp.h", "pycore_runtime.h"] + (
        [*frames, "pycore_dict.h", "pycore_object.h"] if number >= 11 else []
    )


def meanings(version):
    """What each column and constant stands for, in CPython's own terms."""
    number, absent = minor(version), "ABSENT"
    copies = "t" in version and number >= 14

    def member(struct, name, exists=True):
        return f"offsetof({struct}, {name})" if exists else absent

    def code(name, exists=True):
        return member("PyCodeObject", name, exists)

    def frame(name, exists=True):
        return member("_PyInterpreterFrame" if number >= 11 else "PyFrameObject", name, exists)

    def since(**names):
        return [name for first, name in names.items() if int(first[1:]) <= number][-1]

    table = {
        "row.top_frame": member(
            "PyThreadState", since(v7="frame", v11="cframe", v13="current_frame")
        ),
        "row.cframe_frame": member("_PyCFrame", "current_frame", number in (11, 12)),
        "row.back": frame(since(v7="f_back", v11="previous")),
        "python_frame_globals(&row)": frame("f_globals"),
        "row.code": frame(since(v7="f_code", v13="f_executable")),
        "row.instruction": frame(since(v7="f_lasti", v11="prev_instr", v13="instr_ptr")),
        "row.owner": frame("owner", number >= 11),
        "row.is_entry": frame("is_entry", number == 11),
        "row.bytecode_copy": frame("tlbc_index", copies),
        "row.tracer": frame("f_trace", number <= 9),
        "row.locals": frame(since(v7="f_localsplus", v11="localsplus")),
        "row.code_size": code("co_code_adaptive") if number >= 11 else "sizeof(PyCodeObject)",
        "row.bytecode_copies": code("co_tlbc", copies),
        "row.first_traceable": code("_co_firsttraceable", number >= 11),
        "row.code_version": code("co_version", number >= 12),
        "row.file": code("co_filename"),
        "row.name": code("co_name"),
        "row.qualified_name": code("co_qualname", number >= 11),
        "row.first_line": code("co_firstlineno"),
        "python_argument_count(&row)": code("co_argcount"),
        "row.line_table": code(since(v7="co_lnotab", v10="co_linetable")),
        "row.header": "sizeof(PyObject)",
        "row.kind_bit": "kind_bit()",
        "row.ascii_data": "sizeof(PyASCIIObject)",
        "row.wide_data": member("PyUnicodeObject", "data"),
        "row.collecting": member(
            since(v7="_PyRuntimeState", v9="PyInterpreterState"), "gc.collecting"
        ),
        "row.interpreter_id": member("PyInterpreterState", "id", number >= 13),
        "row.header + OBJECT_TYPE": member("PyObject", "ob_type"),
        "row.header + OBJECT_LENGTH": member("PyASCIIObject", "length"),
        "row.header + OBJECT_HASH": member("PyASCIIObject", "hash"),
        "OBJECT_HASH + row.header": member("PyBytesObject", "ob_shash"),
        "row.header + CELL_CONTENTS": member("PyCellObject", "ob_ref"),
        "row.header + DICT_KEYS": member("PyDictObject", "ma_keys"),
        "row.header + DICT_VALUES": member("PyDictObject", "ma_values"),
        "row.header + DICT_END": "sizeof(PyDictObject)",
        "row.header + TYPE_NAME": member("PyTypeObject", "tp_name"),
        "row.header + TYPE_DESTRUCTOR": member("PyTypeObject", "tp_dealloc"),
        "row.header + TYPE_FLAGS": member("PyTypeObject", "tp_flags"),
        "row.header + TYPE_DICT": member("PyTypeObject", "tp_dict"),
        "row.header + TYPE_DICT_OFFSET": member("PyTypeObject", "tp_dictoffset"),
        "row.header + TYPE_BASES_IN_ORDER": member("PyTypeObject", "tp_mro"),
        "row.header + python_tuple_items(&row)": member("PyTupleObject", "ob_item"),
        "row.header + LIST_ITEMS": member("PyListObject", "ob_item"),
        "row.header + INTEGER_DIGITS": member(
            "PyLongObject", since(v7="ob_digit", v12="long_value.ob_digit")
        ),
        "row.header + python_function_code(&row)": member("PyFunctionObject", "func_code"),
        "row.header + python_function_globals(&row)": member("PyFunctionObject", "func_globals"),
        "row.header + TYPE_MEMBERS": member("PyTypeObject", "tp_members"),
        "MEMBER_KIND": member("PyMemberDef", "type"),
        "MEMBER_OFFSET": member("PyMemberDef", "offset"),
        "MEMBER_SIZE": "sizeof(PyMemberDef)",
        "MEMBER_OBJECT": "T_OBJECT",
        "MEMBER_OBJECT_OR_UNSET": "T_OBJECT_EX",
        "TYPE_IS_INTEGER": "Py_TPFLAGS_LONG_SUBCLASS",
        "TYPE_IS_LIST": "Py_TPFLAGS_LIST_SUBCLASS",
        "TYPE_IS_TUPLE": "Py_TPFLAGS_TUPLE_SUBCLASS",
        "TYPE_IS_STRING": "Py_TPFLAGS_UNICODE_SUBCLASS",
        "TYPE_IS_DICT": "Py_TPFLAGS_DICT_SUBCLASS",
        "row.header + BYTES_DATA": member("PyBytesObject", "ob_sval"),
        "row.header + STRING_STATE": member("PyASCIIObject", "state"),
        "row.header + TYPE_INSTANCE_SIZE": member("PyTypeObject", "tp_basicsize"),
        "THREAD_INTERPRETER": member("PyThreadState", "interp"),
    }
    if number <= 9:
        table["row.instruction + TRACED_LINE"] = frame("f_lineno")
    if number >= 11:
        table["OWNED_BY_GENERATOR"] = "FRAME_OWNED_BY_GENERATOR"
        table |= {
            "KEYS_LOG_INDEX_BYTES": member("PyDictKeysObject", "dk_log2_index_bytes"),
            "KEYS_KIND": member("PyDictKeysObject", "dk_kind"),
            "KEYS_ENTRIES_USED": member("PyDictKeysObject", "dk_nentries"),
            "KEYS_INDEXES": member("PyDictKeysObject", "dk_indices"),
            "KEYS_OF_ANY_TYPE": "DICT_KEYS_GENERAL",
            "TYPE_HAS_MANAGED_DICT": "Py_TPFLAGS_MANAGED_DICT",
            "row.header + python_shared_keys(&row)": member("PyHeapTypeObject", "ht_cached_keys"),
            "python_split_values(&row)": member("PyDictValues", "values"),
        }
    if number >= 12:
        table["OWNED_BY_NATIVE_CALLER"] = "FRAME_OWNED_BY_" + since(v12="CSTACK", v14="INTERPRETER")
    if number >= 13:
        table["python_managed_dict(&row)"] = "MANAGED_DICT_OFFSET"
        table["TYPE_HAS_INLINE_VALUES"] = "Py_TPFLAGS_INLINE_VALUES"
        table["VALUES_ARE_VALID"] = member("PyDictValues", "valid")
    if copies:
        table["BYTECODE_COPIES_ENTRIES"] = member("_PyCodeArray", "entries")
    return table


def output(*arguments):
    result = subprocess.run(arguments, capture_output=True, text=True, timeout=300)
    assert result.returncode == 0, result.stderr
    return result.stdout


def header_folder(python):
    where = "import sysconfig; print(sysconfig.get_config_var('INCLUDEPY'))"
    return Path(output(python, "-c", where).strip())


@each_version()
def test_the_row_equals_the_headers(tmp_path, version):
    folders = {python: header_folder(python) for python in builds(version)}
    folders = {python: path for python, path in folders.items() if (path / "Python.h").exists()}
    if not folders:
        give_up = pytest.fail if REQUIRED and version in VERSIONS else pytest.skip
        give_up(f"the headers of Python {version} are not installed")
    table = meanings(version)
    source, library = tmp_path / "check.c", tmp_path / "check.so"
    source.write_text(
        CHECK.format(
            includes="\n".join(f"#include <internal/{name}>" for name in headers(minor(version))),
            comparisons="\n".join(
                f'dprintf(1, "%d %d\\n", (int)({ours}), (int)({theirs}));'
                for ours, theirs in table.items()
            ),
        )
    )
    objects = [BUILD / "obj/src/recorder/python/layout.o"]
    for python, folder in folders.items():
        includes = [f"-I{path}" for path in (folder, folder / "internal/mimalloc", ROOT / "src")]
        output("cc", "-w", "-shared", "-fPIC", *includes, "-o", library, source, *objects)
        pairs = [line.split() for line in output(python, "-c", RUN_CHECK, library).splitlines()]
        wrong = {name: pair for name, pair in zip(table, pairs, strict=True) if len(set(pair)) > 1}
        assert wrong == {}, python


@each_version()
def test_the_line_of_every_instruction(version):
    for python in builds(version):
        answer = json.loads(output(*command(python, "internals.py", READER, "lines")))
        assert answer["compared"] > 5000 and answer["wrong"] == []


@each_version()
def test_the_collector_is_seen_only_while_it_runs(version):
    for python in builds(version, every=True):
        assert json.loads(output(*command(python, "internals.py", READER, "collector"))) == {
            "before": False,
            "last reference": False,
            "collect()": True,
            "threshold": True,
            "after": False,
        }


@each_version()
def test_attributes_items_integers_and_texts_are_the_interpreters(version):
    for python in builds(version):
        answer = json.loads(output(*command(python, "internals.py", READER, "objects")))
        assert answer["compared"] > 30 and answer["wrong"] == []


def assert_native_stacks_only(job, result, version):
    (line,) = recorder_lines(result.stderr)
    assert f"Python {version}" in line and "native stacks only" in line
    process = job.process()
    assert process["layers"] == ["driver", "native"]
    assert process["devices"][0]["live_bytes"] == 4096
    assert "This build of Python is not supported" in job.text()


@pytest.mark.parametrize(
    "version", ["3.99.0", "4.11.0", "2.7.18", "3.7.0", "3.12.3", "3.14.0", "3"]
)
def test_an_unknown_version_or_layout_gets_native_stacks(job, version):
    result = job.run(PROGRAMS / "false_python", f"{version} (main, Jan 1 2026)")
    assert result.stdout == "0\n"
    assert_native_stacks_only(job, result, version)


ALLOCATE = """
import ctypes
assert ctypes.CDLL("libcudart.so.13").cudaMalloc(ctypes.byref(ctypes.c_void_p()), 4096) == 0
"""


@pytest.mark.parametrize("version", ["2.7", "3.6"])
def test_a_version_too_old_gets_native_stacks(job, version):
    assert_native_stacks_only(job, job.run(builds(version)[0], "-c", ALLOCATE), version)


@each_version(since=13)
def test_a_row_that_the_interpreter_contradicts_is_not_used(job, version):
    # Only debuggers read this table, so the interpreter runs on.
    shift_offsets = """
import ctypes
words = (ctypes.c_uint64 * 60).in_dll(ctypes.pythonapi, "_PyRuntime")
words[20:] = [word + 8 for word in words[20:]]
"""
    result = job.run(builds(version)[0], "-c", shift_offsets + ALLOCATE)
    assert_native_stacks_only(job, result, version.rstrip("td"))
