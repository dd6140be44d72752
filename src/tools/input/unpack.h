/* Reads an archive or a compressed file that came from a stranger, one entry after another, with
 * libarchive. docs/reference/input-limits.md states the limits. */
#pragma once

#include "tools/input/scratch.h"

enum { UNPACK_MOST_ENTRIES = 100000, DEFLATE_MOST_EXPANSION = 1032 };
#define UNPACK_MOST_LIST (16 * MIB)

#define TOO_MANY_FILES "the archive is past the limit of 100,000 files, or of 16 MiB for their list"
#define EXPANDS "the file is past the limit on expansion; if you trust it, unpack it first"

enum container {
    CONTAINER_NONE,
    CONTAINER_STREAM, /* a compressed file or a pipe, which is one entry */
    CONTAINER_ZIP,
    CONTAINER_TAR,
};

struct entry {
    size_t index;
    /* Only a label, which never names a file on this machine. NULL if it cannot be decoded. */
    const char *name;
    const char *original; /* of a hard link, the name of the entry that has its bytes */
    bool is_file, is_symlink;
    uint64_t gap;        /* in a tar, the headers and padding before it */
    uint64_t size;       /* as claimed; UNKNOWN in a stream */
    const char *refusal; /* why it cannot be copied */
    bool has_ended;      /* all of it that can be read has been copied */
    const char *damage;  /* if that is not all of it, or fails its checksum */
};

struct unpacker {
    enum container container;
    bool is_compressed; /* as a whole, so that to skip an entry costs as much as to read it */
    uint64_t size;      /* of the file */
    bool has_entry;
    struct entry entry;
    const char *problem; /* why the entries end early */
    struct unpacker_state *state;
};

/* These stop at the first entry. `fd` stays the caller's. Close the unpacker in any case. */
void unpack_open(struct unpacker *unpacker, int fd);
/* Takes what comes through a pipe as it is. */
void unpack_open_pipe(struct unpacker *unpacker, int fd);
/* Stops at the entry with this index. Returns NULL, or why it cannot. */
const char *unpack_open_at(struct unpacker *unpacker, int fd, size_t index);
/* The same, from an earlier entry. */
const char *unpack_skip_to(struct unpacker *unpacker, size_t index);
void unpack_next(struct unpacker *unpacker);
void unpack_close(struct unpacker *unpacker);

/* Goes on copying the entry until it ends or `file` has at least `size` bytes. What is not blank
 * may take 64 MiB, and `expansion` times its packed size. Returns NULL, or why it is refused. */
const char *unpack_copy(struct unpacker *unpacker, struct scratch *file, uint64_t size,
                        uint64_t expansion);
/* How far it has come in the file, after any decompression of the whole. */
uint64_t unpack_position(const struct unpacker *unpacker);

/* Whether `fd` holds an archive or a compressed file, or the start of one. */
bool unpack_recognizes(int fd);
