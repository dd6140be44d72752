/* How a trace names the contents of a Python source file, so that a reader can tell whether the
 * file at that path is still the one that ran. The trace holds none of its text. */
#pragma once

#include "base/hash.h"
#include "base/units.h"

#include <inttypes.h>

/* The file's path follows. The value is a digest, or empty once the file has changed. */
#define NOTE_SOURCE "source:"

#define LARGEST_SOURCE (4 * MIB)

/* Nobody knows which folder a relative path started from when Python read it. The suffix keeps a
 * stranger's trace from naming other kinds of file. */
static inline bool source_may_have_digest(const char *path)
{
    return *path == '/' && ends_with(path, ".py");
}

/* The size comes first, so that a reader need not open a file of another size. */
static inline struct short_text source_digest(const char *text, size_t size)
{
    return format_short("%zu:%016" PRIx64, size, hash_bytes(text, size, 0));
}
