/* The contents of Python's strings and bytes. PyUnicode_AsUTF8 may allocate, which needs the GIL.
 */
#pragma once

#include "capture/python_layout.h"

struct cursor python_bytes(const struct python_layout *layout, const void *bytes);

/* Appends the length and the UTF-8 of the string's first kilobyte. */
void python_append_string(struct buffer *out, const struct python_layout *layout,
                          const void *string);

uint64_t python_hash_string(const struct python_layout *layout, const void *string);
uint64_t python_hash_bytes(const struct python_layout *layout, const void *bytes);
