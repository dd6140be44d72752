/* Reads Python's strings and bytes directly: PyUnicode_AsUTF8 may allocate, which needs the GIL. */
#pragma once

#include "recorder/python/layout.h"

struct cursor python_bytes(const struct python_layout *layout, const void *bytes);

/* Appends the length and the UTF-8 of the string's first kilobyte. */
void python_append_string(struct buffer *out, const struct python_layout *layout,
                          const void *string);

/* A new copy in UTF-8, however long. */
char *python_whole_string(const struct python_layout *layout, const void *string);

/* `text` is ASCII. */
bool python_string_is(const struct python_layout *layout, const void *string, const char *text);
bool python_string_ends_with(const struct python_layout *layout, const void *string,
                             const char *text);

uint64_t python_hash_string(const struct python_layout *layout, const void *string);
uint64_t python_hash_bytes(const struct python_layout *layout, const void *bytes);

/* Takes a copy of a string's first `ascii_data` bytes, and cuts its length to what is recorded.
 * Returns the size of the object that it then describes; 0 if its characters lie elsewhere. */
size_t python_cut_string(const struct python_layout *layout, void *head);
/* The same size, with nothing cut. */
size_t python_string_size(const struct python_layout *layout, const void *head);
