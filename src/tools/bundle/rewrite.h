/* Writes a copy of one trace for a bundle: redacted, with no tail, and within a size. Each chunk is
 * decoded, so that no byte of the original passes unread. */
#pragma once

#include "tools/bundle/scrub.h"
#include "tools/input/job.h"

/* What a trace would take in a bundle, roughly. */
struct estimate {
    uint64_t whole, checkpoint;
};

struct packed_trace {
    struct buffer bytes;
    uint64_t cost; /* at least what it adds to a zip */
    enum trimming trimming;
    size_t reduction;     /* how far its checkpoint was reduced, if it has no events */
    bool lacks_labels;    /* the original's blocks had some */
    uint64_t events_from; /* a time, if it has events */
    const char *damage;
};

struct rewrite_request {
    const char *path;
    const char *host, *job; /* as the copy has them */
    uint64_t room;
    size_t likely_reduction; /* that of the trace before it */
};

/* Each returns NULL, or why the trace cannot be read. */
const char *rewrite_measure(const char *path, struct estimate *estimate);
/* Keeps as much as fits. The least that it keeps, a process's totals, may cost more than `room`. */
const char *rewrite_trace(struct packed_trace *packed, const struct rewrite_request *request,
                          struct scrubber *scrubber);
