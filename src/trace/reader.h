/* Opens a trace file and finds its chunks and its tail, without reading any event. The file may be
 * cut, damaged or still being written, and whatever is intact is found. */
#pragma once

#include "trace/header.h"
#include "trace/ring.h"

struct chunk {
    struct chunk_header header;
    uint64_t offset; /* of the body, in the file */
};

struct reader {
    int fd;
    uint64_t file_size;
    struct identity identity;
    struct summary summary;
    bool has_summary;
    VEC(struct chunk) chunks; /* in sequence, without those of an overwritten epoch */
    struct tail_index index;
    bool has_index;
    struct buffer tail; /* a copy of its pieces, or of a mapped queue */
};

/* Takes over an open file, and reads its header alone. Returns NULL, or why the file cannot be
 * read. Close the reader either way. */
const char *reader_adopt(struct reader *reader, int fd);
/* Opens a regular file to read. Returns NULL, or why not. */
const char *reader_open_file(const char *path, int *fd);
/* Fills `chunks` and `tail`. Returns NULL, or the limit that the file is past. */
const char *reader_scan(struct reader *reader);
/* Replaces `stored` by a chunk's header and its body, unchecked; false if that cannot be read. */
bool reader_fetch(const struct reader *reader, const struct chunk *chunk, struct buffer *stored);
/* Decompresses a chunk into `raw`; false if it is damaged. */
bool reader_unpack(const struct reader *reader, const struct chunk *chunk, struct buffer *raw);
/* Gives `sink` the events after a chunk's `next_event`; false if some are missing or damaged. */
bool reader_read_tail(const struct reader *reader, uint64_t next_event, event_sink *sink,
                      void *context);
/* About how many bytes those would take as a chunk. */
uint64_t reader_tail_size(const struct reader *reader, uint64_t next_event);
/* Whether the header has the process's exit. */
bool reader_saw_exit(const struct reader *reader);
void reader_close(struct reader *reader);
