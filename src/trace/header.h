/* The first 4 KiB of a trace: which process wrote it, how the file is laid out, where its tail is,
 * and a summary of the run. */
#pragma once

#include "base/codec.h"
#include "trace/tail.h"

#define TRACE_MAGIC "CUTRACE\n"
#define NOT_A_TRACE "not a cutrace trace" /* header_decode's problem for any other magic */
#define TRACE_SUFFIX ".cutrace"
#define TRACE_MIN_SIZE MIB
#define TRACE_MAX_SIZE (16 * GIB)

enum {
    TRACE_VERSION = 2,
    VERSION_OFFSET = 8,
    IDENTITY_OFFSET = 16,
    INDEX_OFFSET = 2048,
    SUMMARY_OFFSET = 3072,
    HEADER_SIZE = 4096,
    SUMMARY_GPUS = 16,
    NAME_LIMIT = 200, /* bytes of a host or job name, or of a summary's site */
};

/* The numbers of this enum and the next are stored in bundles. A process that is gone was killed or
 * left by a raw exit call, and bundles and JSON call that unknown too. */
enum ending { ENDED_UNKNOWN, ENDED_EXIT, ENDED_KILLED, ENDED_RUNNING, ENDED_GONE };

enum trimming {
    TRIMMED_NOTHING,
    TRIMMED_OLD_EVENTS,
    TRIMMED_EVENTS, /* one checkpoint is left, of the end */
    TRIMMED_BLOCKS, /* which is folded */
    TRIMMED_TO_TOTALS,
};

/* What a trace is missing, from the least harmful. The numbers are stored in summaries. */
enum loss {
    LOSS_NONE,
    LOSS_HISTORY, /* a checkpoint follows it, so the peak and the failures are certain */
    LOSS_END,     /* all that it shows is true, but more may have happened */
    LOSS_EVENTS,  /* and what it shows may count blocks whose frees are missing */
};

static inline bool loss_may_hide_peak(enum loss loss)
{
    return loss >= LOSS_END;
}

/* What `cutrace bundle` knew and did. All 0 in a trace as it was recorded. */
struct packing {
    bool is_packed;
    enum ending ending;
    enum trimming trimming;
    uint64_t damage; /* 0, or the number of what was missing before: see tools/input/trace.c */
};

struct identity {
    uint64_t salt; /* seeds the checksums of this file's chunks */
    uint64_t ring_size;
    uint64_t size_limit; /* the most that the file may take; a mapped queue starts there */
    uint64_t queue_size; /* of format 1's mapped queue, or 0 */
    uint64_t pid, pid_space, process_start;
    uint64_t rank, world_size;                  /* UNKNOWN outside a launcher */
    uint64_t start_unix_ns, start_monotonic_ns; /* the time of the first event */
    char *host, *job;
    bool job_is_given; /* by CUTRACE_JOB; any other name may serve one run after another */
    struct packing packing;
};

/* A process's row in a job's table, so that a large job does not have every rank read. */
struct summary {
    uint64_t last_chunk;
    uint64_t time, events, exited;
    uint64_t device, peak_allocated, peak_reserved; /* of the fullest device; UNKNOWN if none */
    uint64_t failures, failure_time, requested;     /* of the last failure */
    uint64_t allocations_since;                     /* that succeeded after it */
    char *failure_site;
    uint64_t host_kill_time; /* when its cgroup's count of OOM kills last rose; 0 if it has not */
    /* For the job's other processes, which may share a GPU with it. */
    size_t gpu_count;
    struct {
        uint64_t key, bytes;
    } gpus[SUMMARY_GPUS];
    enum loss loss;
};

/* Stands for a GPU's UUID. */
uint64_t gpu_key(const char *uuid);

/* Divides a file of `size` bytes between the header, the ring and the tail. */
void header_plan(struct identity *identity, uint64_t size);
uint64_t header_tail_room(const struct identity *identity);
/* Unless the trace is packed, with the index of an empty tail. */
void header_encode(struct buffer *out, struct identity *identity);
void summary_encode(struct buffer *out, struct summary *summary);

/* Returns NULL, or why `bytes` do not start a trace: NOT_A_TRACE if they lack its signature. */
const char *header_decode(const uint8_t *bytes, size_t size, struct identity *identity);
bool summary_decode(const uint8_t *bytes, size_t size, struct summary *summary);

/* The largest file that a trace with this header can be. */
uint64_t header_most_bytes(const struct identity *identity);

void identity_free(struct identity *identity);

/* Whether one or more bytes are all 0, as the unused parts of a trace are. */
static inline bool bytes_are_blank(const uint8_t *bytes, size_t size)
{
    return !bytes[0] && memcmp(bytes, bytes + 1, size - 1) == 0;
}
