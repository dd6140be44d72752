/* Copies an entry out of its archive. Its first page says what it is and how large it may be, so
 * that nothing more is unpacked of a file that will be refused. */
#pragma once

#include "tools/input/unpack.h"

enum { MOST_ARCHIVES = 512 }; /* in an archive or a folder */
#define MOST_PACKED_BYTES (4 * GIB)

enum file_kind { FILE_TRACE, FILE_SNAPSHOT, FILE_PACKED };

struct file_type {
    enum file_kind kind;
    uint64_t most_bytes;
};

/* Returns NULL, or why the file is of no use. */
const char *file_type_of(int fd, struct file_type *type);
/* Returns NULL, or the limit that a file of this size is past. */
const char *file_type_admit(const struct file_type *type, uint64_t size);

/* Both return NULL, or why the entry is refused. Close `file` either way. Of a damaged trace they
 * keep what can be read, since its own checksums tell which parts are intact. */
const char *extract_start(struct unpacker *unpacker, struct scratch *file, struct file_type *type);
const char *extract_rest(struct unpacker *unpacker, struct scratch *file,
                         const struct file_type *type);
