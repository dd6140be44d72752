/* Where each CPython version keeps what a stack walk reads: byte offsets in 64-bit builds. */
#pragma once

#include "base/bytes.h"

/* Gives the line of the instruction at byte `offset`, or 0 if it has none. */
typedef uint32_t line_decoder(struct cursor table, int64_t first_line, uint64_t offset);

/* An offset that the version does not have. */
enum { ABSENT = -1 };

struct python_layout {
    int minor;
    /* PyThreadState; up to 3.12 the top frame is reached through a _PyCFrame. */
    int top_frame, cframe_frame;
    /* The frame. `instruction_bytes` scales an index, and is 0 where a pointer is kept. */
    int back, code, instruction, instruction_bytes, owner, is_entry;
    /* PyCodeObject */
    int bytecode, first_traceable, code_version, file, name, qualified_name, first_line, line_table;
    /* The characters of an ASCII string, and of any other. */
    int ascii_data, wide_data;
    /* PyInterpreterState's gc.collecting */
    int collecting;
    line_decoder *line;
};

/* NULL for a version that has no row. */
const struct python_layout *python_layout_for(int minor);
