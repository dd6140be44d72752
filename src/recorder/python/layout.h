/* Where each CPython build keeps what a stack walk reads: byte offsets in 64-bit builds. */
#pragma once

#include "base/bytes.h"

#define FIELD(type, object, offset) (*(type const *)((const char *)(object) + (offset)))

/* An offset that the version does not have. */
enum { ABSENT = -1 };

/* Offsets from the end of an object's header, and values, that every version shares. */
enum {
    OBJECT_TYPE = -8,
    OBJECT_LENGTH = 0,
    OBJECT_HASH = 8, /* of a string or bytes; -1 until Python has needed it */
    BYTES_DATA = 16,
    STRING_STATE = 16,
    CELL_CONTENTS = 0,
    LIST_ITEMS = 8,
    INTEGER_DIGITS = 8,
    DICT_KEYS = 16,
    DICT_VALUES = 24,
    DICT_END = 32,
    TYPE_NAME = 8,
    TYPE_INSTANCE_SIZE = 16,
    TYPE_DESTRUCTOR = 32,
    TYPE_FLAGS = 152,
    TYPE_MEMBERS = 224,
    TYPE_DICT = 248,
    TYPE_DICT_OFFSET = 272,
    TYPE_BASES_IN_ORDER = 328,
    TYPE_IS_INTEGER = 1 << 24,
    TYPE_IS_LIST = 1 << 25,
    TYPE_IS_TUPLE = 1 << 26,
    TYPE_IS_STRING = 1 << 28,
    TYPE_IS_DICT = 1 << 29,
};

/* PyMemberDef, and its two kinds that are objects. */
enum {
    MEMBER_KIND = 8,
    MEMBER_OFFSET = 16,
    MEMBER_SIZE = 40,
    MEMBER_OBJECT = 6,
    MEMBER_OBJECT_OR_UNSET = 16,
};

/* From 3.13: a flag of a type, and a byte of the values that then follow its instance. */
enum { TYPE_HAS_INLINE_VALUES = 1 << 2, VALUES_ARE_VALID = 3 };

/* From 3.11: a dictionary's keys, and a flag of a type. */
enum {
    KEYS_LOG_INDEX_BYTES = 9,
    KEYS_KIND = 10,
    KEYS_ENTRIES_USED = 24,
    KEYS_INDEXES = 32,
    KEYS_OF_ANY_TYPE = 0,
    TYPE_HAS_MANAGED_DICT = 1 << 4,
};

enum {
    THREAD_NEXT = 8,
    THREAD_INTERPRETER = 16,
    BYTECODE_COPIES_ENTRIES = 8,
    TRACED_LINE = 4, /* f_lineno, from f_lasti */
    CODE_TAG_BITS = 3,
    OWNED_BY_GENERATOR = 1,
    OWNED_BY_NATIVE_CALLER = 3,
};

struct python_layout {
    int minor;
    bool free_threaded;
    /* PyThreadState; in 3.11 and 3.12 the top frame is reached through a _PyCFrame. */
    int top_frame, cframe_frame;
    /* The frame. `instruction_bytes` scales an index, and is 0 where a pointer is kept. */
    int back, code, instruction, instruction_bytes, owner, is_entry, bytecode_copy, tracer, locals;
    /* PyCodeObject. From 3.11 its bytecode starts at `code_size`. */
    int code_size, bytecode_copies, first_traceable, code_version;
    int file, name, qualified_name, first_line, line_table;
    /* The size of PyObject; a string's first bit of `kind`; its characters, if ASCII and if not. */
    int header, kind_bit, ascii_data, wide_data;
    /* PyInterpreterState's gc.collecting (up to 3.8, _PyRuntime's), and its id. */
    int collecting, interpreter_id;
    /* Decodes a line table: the line of the instruction at byte `offset`, or 0 if it has none. */
    uint32_t (*line)(struct cursor table, int64_t first_line, uint64_t offset);
};

/* From 3.11, where the address of a __dict__ lies before its instance. */
static inline int python_managed_dict(const struct python_layout *layout)
{
    return layout->free_threaded ? -8 : -24;
}

/* Where a code object has the number of its positional arguments. */
static inline int python_argument_count(const struct python_layout *layout)
{
    return layout->first_line - (layout->minor >= 11 ? 16 : layout->minor >= 8 ? 24 : 20);
}

/* Where the values start in what a dictionary with shared keys points to. */
static inline int python_split_values(const struct python_layout *layout)
{
    return layout->minor >= 13 ? 8 : 0;
}

/* From the end of a tuple's header. */
static inline int python_tuple_items(const struct python_layout *layout)
{
    return layout->minor >= 14 ? 16 : 8;
}

/* From 3.11, and from the end of a class's header: the keys that its instances share. */
static inline int python_shared_keys(const struct python_layout *layout)
{
    return layout->minor >= 15 ? 872 : layout->minor >= 12 ? 864 : 856;
}

/* These two count from the end of a function's header. */
static inline int python_function_code(const struct python_layout *layout)
{
    return layout->minor >= 10 ? 32 : 0;
}

static inline int python_function_globals(const struct python_layout *layout)
{
    return layout->minor >= 10 ? 0 : 8;
}

static inline int python_frame_globals(const struct python_layout *layout)
{
    return layout->minor >= 12 ? 24 : layout->minor == 11 ? 8 : 48;
}

/* The first word of a positive integer that has one digit. */
static inline int python_one_digit(const struct python_layout *layout)
{
    return layout->minor >= 12 ? 8 : 1;
}

/* What an interpreter exports that describes its build. */
struct python_build {
    const char *version;
    const void *runtime, *code_type, *type_type;
};

/* False if the build has no row, or says of itself anything that its row does not. */
bool python_layout_find(struct python_layout *layout, const struct python_build *build);
