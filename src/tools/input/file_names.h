/* Which files of a folder or an archive are worth opening. Their contents say how to read them. */
#pragma once

#include "base/memory.h"

enum name_kind { NAME_TRACE, NAME_SNAPSHOT, NAME_ARCHIVE, NAME_OTHER };

/* The name may have folders of any system before it, and a compressor's suffix after it. */
enum name_kind name_kind(const char *name);
/* Its length without a compressor's suffix. */
size_t name_plain_length(const char *name);
/* The same for a file and for its compressed copy. */
uint64_t name_key(const char *name);
/* `path` or else a compressed copy of it, whichever may exist, or NULL. The caller frees it. */
char *name_on_disk(const char *path);
/* Whether it names an archive or a compression that cutrace does not unpack. */
bool name_is_unsupported(const char *name);
/* The length of the suffix of a report that the recorder saved beside a trace, or 0. */
size_t name_report_suffix(const char *name);
/* Past any "./" and "/", which an archive may or may not put before its names. NULL stays NULL. */
const char *name_without_start(const char *name);
