/* Where CPython keeps what the walk reads beyond python/layout.h: byte offsets in 64-bit builds
 * that have a GIL. */
#pragma once

#include "recorder/python/layout.h"

/* The same in every version. */
enum {
    COLLECTOR_NEXT = -16,         /* from 3.8 */
    COLLECTOR_HEADS_WITHIN = 288, /* the heads of its lists lie no further before its flag */
    HEADER_WITH_GIL = 16,
    OBJECT_CLASS = HEADER_WITH_GIL + OBJECT_TYPE,
    OBJECT_SIZE =
        HEADER_WITH_GIL + OBJECT_LENGTH, /* the length of a list, a tuple, a deque or a dict */
    SET_SIZE = 24,
    CLASS_NAME = HEADER_WITH_GIL + TYPE_NAME,
    CLASS_BASIC_SIZE = HEADER_WITH_GIL + TYPE_INSTANCE_SIZE,
    CLASS_FLAGS = HEADER_WITH_GIL + TYPE_FLAGS,
    CLASS_TRAVERSE = 184,
    CLASS_METHODS = 232,
    CLASS_MEMBERS = HEADER_WITH_GIL + TYPE_MEMBERS,
    CLASS_GETTERS = 248,
    CLASS_BASE = 256,
    CLASS_DICT = HEADER_WITH_GIL + TYPE_DICT,
    CLASS_IS_COLLECTED = 328,
    CLASS_ANCESTORS = HEADER_WITH_GIL + TYPE_BASES_IN_ORDER,
    FRAME_OBJECT_DATA = 24, /* from 3.11 */
};

enum {
    TYPE_IS_HEAP = 1 << 9,
    TYPE_HAS_COLLECTOR = 1 << 14,
    TYPE_IS_EXCEPTION = 1 << 30,
    /* From 3.14 a frame's slot has two bits of tag. With both set it holds an integer. */
    SLOT_TAGS = 3,
};

struct object_offsets {
    int minor;
    int frame_locals;
    int generator_frame; /* from 3.11, where the frame is part of the generator */
    /* The names of a frame's slots, in this order. From 3.11 the first tuple has them all. */
    int code_variables, code_cells, code_free_variables;
    int function_code, function_closure, function_name;
    int tuple_items;
};

/* clang-format off */
static const struct object_offsets object_offsets[] = {
/*    frame generator  code                    function      tuple */
    { 7, 56, ABSENT,    64,     80,     72,     16, 48, 104,  24},
    { 8, 56, ABSENT,    72,     88,     80,     16, 48, 104,  24},
    { 9, 56, ABSENT,    72,     88,     80,     16, 48, 104,  24},
    {10, 56, ABSENT,    72,     88,     80,     48, 72,  40,  24},
    {11, 24,     80,    96, ABSENT, ABSENT,     48, 72,  40,  24},
    {12, 40,     72,    96, ABSENT, ABSENT,     48, 72,  40,  24},
    {13, 40,     72,    96, ABSENT, ABSENT,     48, 72,  40,  24},
    {14, 40,     72,    96, ABSENT, ABSENT,     48, 72,  40,  32},
    {15, 40,     72,    96, ABSENT, ABSENT,     48, 72,  40,  32},
};
/* clang-format on */

/* PyMemberDef, PyGetSetDef and PyMethodDef. */
struct member_definition {
    const char *name;
    int type;
    ptrdiff_t offset;
    int flags;
    const char *doc;
};

struct getter_definition {
    const char *name;
    const void *(*get)(const void *object, void *closure);
    const void *set, *doc;
    void *closure;
};

struct method_definition {
    const char *name;
    const void *function;
    int flags;
    const char *doc;
};
