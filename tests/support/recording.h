/* A trace file made in memory from a workload, by the recorder's own chunker. */
#pragma once

#include "tools/input/trace.h"
#include "workload.h"

enum { EVENTS_IN_A_BATCH = 128 };

struct recording {
    struct identity identity;
    struct buffer file;
    uint64_t ring_bytes; /* through every lap */
    uint64_t extent;     /* of the chunks, in the file */
};

/* A file with a header and no chunks. Free its `file`. */
struct recording recording_start(uint64_t ring_size);
/* A chunk_sink whose context is a recording. */
void recording_take(void *recording, struct buffer *chunk, uint64_t offset);
/* Records `count` steps. Unless the last is the exit, the job is killed there. */
struct recording recording_make(const struct step *steps, size_t count, uint64_t ring_size);

/* The path of a file with these bytes, until the next call. */
const char *scratch_file(const void *bytes, size_t size);

/* The last step at or before `time`. */
const struct step *step_at(const step_list *steps, uint64_t time);
