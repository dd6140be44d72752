/* The first page of a trace: whose it is, how it is laid out, and a summary of the run. */
#pragma once

#include "base/codec.h"

#define TRACE_MAGIC "CUTRACE\n"
#define TRACE_SUFFIX ".cutrace"
#define TRACE_MIN_SIZE MIB
#define TRACE_MAX_SIZE (16 * GIB)

enum {
    TRACE_VERSION = 1,
    VERSION_OFFSET = 8,
    IDENTITY_OFFSET = 16,
    SUMMARY_OFFSET = 3072,
    HEADER_SIZE = 4096,
    NAME_LIMIT = 200, /* bytes of a host or job name, or of a summary's site */
};

struct identity {
    uint64_t salt; /* seeds the checksums of this file's chunks */
    uint64_t ring_size, queue_offset, queue_size;
    uint64_t pid, pid_space, process_start;
    uint64_t rank, world_size;                  /* UNKNOWN outside a launcher */
    uint64_t start_unix_ns, start_monotonic_ns; /* the time of the first event */
    char *host, *job;
    bool job_is_given; /* by CUTRACE_JOB; any other name may serve one run after another */
};

/* A process's row in a job's table, so that a large job needs no replay of every rank. */
struct summary {
    uint64_t last_chunk;
    uint64_t time, events, exited;
    uint64_t device, peak_allocated, peak_reserved; /* of the fullest device; UNKNOWN if none */
    uint64_t failures, failure_time, requested;     /* of the last failure */
    uint64_t allocations_since;                     /* that succeeded after it */
    char *failure_site;
};

/* Divides a file of `size` bytes between the header, the ring and the queue. */
void header_plan(struct identity *identity, uint64_t size);
void header_encode(struct buffer *out, struct identity *identity);
void summary_encode(struct buffer *out, struct summary *summary);

/* Returns NULL, or why `bytes` do not start a trace. */
const char *header_decode(const uint8_t *bytes, size_t size, struct identity *identity);
bool summary_decode(const uint8_t *bytes, size_t size, struct summary *summary);

void identity_free(struct identity *identity);
